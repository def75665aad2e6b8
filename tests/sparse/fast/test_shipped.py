"""The shipped weights, on a can that they have not seen."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import trimesh
from torch.testing import assert_close

from nerfdets_ns.data.objects import choose_views, load_shots
from nerfdets_ns.geometry.cameras import image_rays
from nerfdets_ns.metrics.images import psnr
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.config import FineTuning
from nerfdets_ns.sparse.fast.config import FAST
from nerfdets_ns.sparse.fast.finetune import mean_guess, tuned_light_field
from nerfdets_ns.sparse.fast.stereo import disagreement
from nerfdets_ns.sparse.images import render_views
from nerfdets_ns.sparse.storage import SHIPPED_WEIGHTS, load_network
from nerfdets_ns.sparse.surface import extract_mesh
from nerfdets_ns.synthetic.objects import make_object
from tests.samples import small_light_field

SIDE = 96


@pytest.fixture(scope="module")
def network():
    return load_network().requires_grad_(False)


@pytest.fixture(scope="module")
def views():
    """Spread out, in the order in which they become inputs. The last three are scored."""
    obj = make_object(5, 4, views=12, size=SIDE)
    choice = choose_views(obj, 6)
    return load_shots(obj, obj.shots, choice.inputs + choice.targets[:3], SIDE, depth=False)


def quality(network, inputs, targets):
    return psnr(render_views(network, network.encode(inputs), targets.cameras)[0] / 255, targets.images / 255)


def test_they_are_small_and_of_the_default_sizes(network):
    assert SHIPPED_WEIGHTS.stat().st_size <= 8e6 and network.config == FAST.network


def test_more_views_give_better_pictures(network, views):
    one, three, six = (quality(network, views[:count], views[6:]) for count in (1, 3, 6))
    assert psnr(0 * views.images[6:] / 255, views.images[6:] / 255) + 5 < one < three < six


def test_the_photos_shape_does_not_matter(network, views):
    inputs = views[:3]
    wide = Views(
        inputs.cameras.reframed(SIDE + 60, SIDE + 20, shift=20),
        F.pad(inputs.images, (20, 40, 20, 0)),
        alpha=F.pad(inputs.alpha, (20, 40, 20, 0)),
    )
    assert quality(network, wide, views[6:]) == pytest.approx(quality(network, inputs, views[6:]), abs=0.2)


def test_the_mesh_is_one_closed_surface(network, views):
    mesh = extract_mesh(network, network.encode(views[:3]), 64)
    surface = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    assert surface.is_watertight and surface.body_count == 1 and np.ptp(mesh.vertices, axis=0).max() > 1.8


@pytest.mark.parametrize("mode", ["frozen-encoder", "frozen-renderer", "everything"])
def test_fine_tuning_changes_its_part_of_a_copy(mode, views):
    network = small_light_field()
    before, settings = copy.deepcopy(network.state_dict()), FineTuning(3, mode, rays=96)
    tuned = tuned_light_field(network, views[:2], settings)
    assert_close(network.state_dict(), before, atol=0, rtol=0)
    changed = {
        name.partition(".")[0] for name, value in before.items() if not torch.equal(value, tuned.state_dict()[name])
    }
    assert changed == {"frozen-encoder": {"shader"}, "frozen-renderer": {"encoder"}}.get(mode, {"encoder", "shader"})


def test_fine_tuning_comes_closer_to_the_mean_guess(network, views):
    rays, _ = image_rays(views.cameras[6:].resized(32, 32)).normalized()
    wanted, tuned = mean_guess(network, views[:1], rays)[:, :3], tuned_light_field(network, views[:1], FineTuning(30))
    closer, farther = (psnr(one.trace(rays, one.encode(views[:1])).color, wanted) for one in (tuned, network))
    assert closer > farther + 0.5


def test_photos_agree_best_on_the_true_surface(network):
    obj = make_object(5, 4, views=40, size=SIDE)
    nearest = (obj.cameras(obj.shots).positions - obj.cameras(obj.shots).positions[0]).norm(dim=-1).argsort()
    views = load_shots(obj, obj.shots, nearest[:4].tolist(), SIDE)
    features, depth = network.features([views]), views.depth[0].flatten()
    rays, depth = image_rays(views.cameras[[0]])[depth > 0], depth[depth > 0, None]

    def cost(shift):
        first = torch.zeros(len(depth), dtype=torch.long)
        return disagreement(features, features.photos.rgba, first, rays.at(depth - shift), torch.ones_like(depth))

    assert cost(0) < cost(0.05) < cost(0.2)


def test_fine_tuning_leaves_an_empty_photo_alone(network, views):
    empty = replace(views[:2], images=0 * views.images[:2], alpha=0 * views.alpha[:2])
    assert tuned_light_field(network, empty, FineTuning(2)) is network
