import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from nerfdets_ns.data.object_batches import ObjectBatch, ObjectBatches, ObjectSampling, around_object, draw_object_rays
from nerfdets_ns.data.objects import load_shots
from nerfdets_ns.fit import fit
from nerfdets_ns.formats.layouts import open_objects
from nerfdets_ns.geometry.cameras import image_rays
from nerfdets_ns.metrics.images import psnr
from nerfdets_ns.ops.encoding import annealing_weights
from nerfdets_ns.sparse import marching
from nerfdets_ns.sparse.config import TINY, FineTuning, SparseConfig
from nerfdets_ns.sparse.depths import Depths
from nerfdets_ns.sparse.finetune import fine_tuned
from nerfdets_ns.sparse.hull import Hull
from nerfdets_ns.sparse.images import render_rays, render_views, turntable_cameras
from nerfdets_ns.sparse.pretune import CategoryBatches, pretune
from nerfdets_ns.sparse.storage import load_network, save_network
from nerfdets_ns.sparse.surface import extract_mesh
from nerfdets_ns.synthetic.objects import make_object
from tests.samples import small_network

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


@pytest.fixture(scope="module")
def views():
    obj = make_object(0, 3, views=6, size=32)
    return load_shots(obj, obj.shots, range(6), 32)


def batch_of(views, step=0, progress=None):
    rays = draw_object_rays(views, around_object(views), 48, np.random.default_rng(step))
    return ObjectBatch([views[:2]], [rays], step, progress)


def filled(network, density):
    """The same density everywhere."""
    for mlp in (network.coarse, network.fine):
        mlp.lin_out.weight.data[3], mlp.lin_out.bias.data[3] = 0, density
    return network.eval()


def test_octaves_fade_in_one_after_the_other():
    assert_close(annealing_weights(4, torch.tensor(1.5)), torch.tensor([1, 0.5, 0, 0]))
    assert annealing_weights(4, torch.tensor(4.0)).tolist() == [1] * 4


@pytest.mark.parametrize(("annealing", "octaves"), [(0.5, 1.5), (0.0, 6)])
def test_the_annealing_is_stored_with_the_weights(views, tmp_path, annealing, octaves):
    network = small_network(annealing=annealing)
    network(batch_of(views, progress=0.125))
    network(batch_of(views, progress=0.01))  # As when the run is resumed with more steps.
    save_network(network, tmp_path / "weights.safetensors")
    loaded = load_network(tmp_path / "weights.safetensors")
    assert loaded.open_octaves == fine_tuned(loaded, views[:1], FineTuning(1)).open_octaves == octaves


@torch.no_grad()
def test_the_order_of_views_and_folding_change_nothing(views):
    network, rays = small_network().eval(), image_rays(views.cameras[5:])[::7]
    expected = render_rays(network, network.encode(views[:3], fold=False), rays)
    assert expected.opacity.max() > 0.1
    assert_close(render_rays(network, network.encode(views[[2, 0, 1]]), rays), expected, atol=1e-3, rtol=0)


def test_the_hull_holds_the_surface_and_little_else(views):
    surface = image_rays(views.cameras).at(views.depth.view(-1, 1))[views.depth.flatten() > 0, 0]
    hull = Hull.of(views[:3])
    assert hull.contains(surface).all()
    assert hull.contains(torch.rand(2000, 3) * 4 - 2).float().mean() < 0.13


@torch.no_grad()
def test_stopping_early_saves_work_and_moves_under_one_level(views, monkeypatch):
    network, evaluated = filled(small_network(), 200), []
    network.fine.register_forward_hook(lambda _, inputs, output: evaluated.append(len(output)))
    encoded, rays = network.encode(views[:1]), image_rays(views.cameras[5:])[::7]
    early, work = render_rays(network, encoded, rays), sum(evaluated)
    monkeypatch.setattr(marching, "MAX_OPTICAL_DEPTH", math.inf)
    assert_close(early, render_rays(network, encoded, rays), atol=2e-3, rtol=0)
    assert work < 0.9 * (sum(evaluated) - work)


def test_the_visible_samples_give_pixelnerfs_picture_for_a_twentieth_of_its_evaluations(views):
    evaluated = []

    def ball(points, directions):
        evaluated.append(len(points))
        density = 60 * (50 * (0.7 - points.norm(dim=-1, keepdim=True))).sigmoid()
        return torch.cat([(6 * points + directions).sin() / 2 + 0.5, density], dim=-1)

    rays, _ = image_rays(views.cameras[5:]).normalized()
    others, _ = image_rays(views.cameras[:3]).normalized()
    hull = Hull(views.cameras[:3], others.origins.cross(others.directions, dim=-1).norm(dim=-1).view(3, 32, 32) < 0.9)
    depths = Depths.along(rays, SparseConfig())
    found, work = marching.march_visible(ball, rays, depths, hull), sum(evaluated)
    coarse = marching.march(ball, rays, depths.coarse(), depths.far, None)
    plain = marching.march(ball, rays, depths.fine(coarse.weights, coarse.distance), depths.far, None)
    assert psnr(found.color, plain.color) > 45 and plain.color.max() > 0.9
    assert (found.distance - plain.distance).abs().mean() < 0.005 and work < 8 * len(rays)


def test_rays_that_all_miss_the_hull_are_black(views):
    network = filled(small_network(), 50)
    nothing = replace(views[:1], alpha=torch.zeros_like(views.alpha[:1]))
    tuned = fine_tuned(network, nothing, FineTuning(1, rays=8))
    assert not render_rays(tuned, tuned.encode(nothing), image_rays(nothing.cameras)).color.any()


def test_depths_within_the_hull_span_it_closely(views):
    hull, (rays, _) = Hull.of(views[:3]), image_rays(views.cameras[:1])[views.alpha[0].flatten() == 255].normalized()
    whole = Depths.along(rays, SparseConfig(coarse_samples=128))
    narrow, inside = whole.within(hull, rays), hull.contains(rays.at(whole.coarse()))
    spanned = (whole.coarse() >= narrow.near) & (whole.coarse() <= narrow.far)
    assert spanned[inside].float().mean() > 0.995 and spanned.sum() < 1.25 * inside.sum()


def test_the_fine_loss_reaches_the_coarse_network_through_its_depth(views):
    network = small_network(skip_empty=False)
    network(batch_of(views))["fine_color"].backward()
    assert network.coarse.lin_out.weight.grad[3].any() and not network.coarse.lin_out.weight.grad[:3].any()


def test_the_depth_loss_is_on_distances_along_rays(views):
    network, batch = filled(small_network(), -100), batch_of(views)
    (truth,) = batch.targets
    distance = (truth.rays.at(truth.depth[:, None])[:, 0] - truth.rays.origins).norm(dim=-1)
    assert_close(network(batch)["fine_depth"], 0.1 * distance[truth.depth_known].square().mean())
    assert (truth.alpha[~truth.depth_known] > 0).all() and truth.depth_known[truth.alpha == 0].all()
    assert "fine_depth" not in network(batch_of(replace(views, depth=None)))
    assert "fine_depth" not in small_network(depth_weight=0)(batch)


def test_omniobject3d_cameras_sample_from_two_to_six():
    rays, _ = image_rays(turntable_cameras(3, 2)).normalized()
    depths = Depths.along(rays, TINY.network)
    assert_close(torch.cat([depths.near, depths.far], dim=1), torch.tensor([[2.0, 6.0]]).expand(12, 2))


def test_a_mesh_that_reaches_the_cubes_edge_is_whole_and_faces_outwards(views):
    network = filled(small_network(), 50)
    encoded = network.encode(replace(views[:1], alpha=torch.full_like(views.alpha[:1], 255)))
    mesh = extract_mesh(network, encoded, 32)
    surface = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert surface.is_watertight and surface.volume > 1.98**3 and (np.abs(surface.bounds) >= 0.99).all()
    assert len(extract_mesh(filled(network, -50), encoded, 16).faces) == 0


@pytest.mark.parametrize(
    ("mode", "changed"),
    [
        ("frozen-encoder", {"coarse", "fine"}),
        ("frozen-renderer", {"backbone"}),
        ("everything", {"coarse", "fine", "backbone"}),
    ],
)
def test_fine_tuning_changes_only_its_part_of_a_copy(views, mode, changed):
    network = small_network().eval()
    before = copy.deepcopy(network.state_dict())
    with torch.no_grad():
        tuned = fine_tuned(network, views[:2], FineTuning(2, mode, rays=32)).state_dict()
    moved = [name for name in before if not torch.equal(before[name], tuned[name])]
    assert {name.split(".")[0] for name in moved} == changed and not any("running" in name for name in moved)
    assert_close(network.state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("skip_empty", [True, False])
def test_fine_tuning_fits_the_inputs(views, device, skip_empty):
    def score(network):
        return psnr(render_views(network, network.encode(inputs), inputs.cameras)[0] / 255, inputs.images / 255)

    network, inputs = small_network(skip_empty=skip_empty).eval().to(device), views[:2]
    assert score(fine_tuned(network, inputs, FineTuning(30, learning_rate=3e-3, rays=64))) > score(network) + 2


def test_a_fine_tuning_step_exchanges_nothing_with_the_host_as_a_cuda_graph_needs(views):
    used = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            used.add(func.overloadpacket.__name__)
            return func(*args, **kwargs or {})

    def watch(steps):
        yield next(steps)
        with Recorder():
            next(steps)

    fine_tuned(small_network(), views[:2], FineTuning(2, rays=8), watch)
    assert "_fused_adam_" in used
    assert not used & {"_local_scalar_dense", "nonzero", "lift_fresh", "linalg_inv_ex", "cumprod"}


@torch.no_grad()
def test_bfloat16_moves_colours_by_under_a_level(views):
    network, rays = small_network().eval(), image_rays(views.cameras[5:])[::7]
    encoded = network.encode(views[:3])
    exact, network.use_bfloat16 = render_rays(network, encoded, rays).color, True
    assert 0 < (render_rays(network, encoded, rays).color - exact).abs().mean() < 1 / 255


def test_fine_tuning_skips_a_step_whose_gradient_is_not_finite(views):
    network = small_network().eval()
    network.coarse.lin_out.bias.data[0] = math.nan
    tuned = fine_tuned(network, views[:1], FineTuning(1, rays=8))
    assert_close(tuned.state_dict(), network.state_dict(), atol=0, rtol=0, equal_nan=True)


def test_it_learns_an_object(views):
    network = small_network()
    list(fit(network, TINY.recipe, 200, lambda step: [batch_of(views, step, step / 200)]))
    with torch.no_grad():
        images, _ = render_views(network.eval(), network.encode(views[:2]), views.cameras)
    photos = views.images / 255
    assert psnr(images / 255, photos) > psnr(0 * photos, photos) + 5


def test_a_step_reads_only_its_own_images_and_is_always_the_same(objects, monkeypatch):
    from nerfdets_ns.data import object_batches

    read = []
    monkeypatch.setattr(object_batches, "load_shots", lambda *a, **k: read.extend(a[2]) or load_shots(*a, **k))
    batches = ObjectBatches(open_objects(objects).entries, ObjectSampling(2, target_views=2, rays=16), 32, 20, seed=0)
    (batch,) = batches[5]
    assert len(read) == 2 * (len(batch.inputs[0]) + 2) and batch.progress == 0.25
    assert torch.equal(batch.targets[1].color, batches[5][0].targets[1].color)
    assert {len(batches[step][0].inputs[0]) for step in range(12)} == {1, 2, 3}


def test_pretuning_learns_the_categories_and_hands_the_encoder_over(objects):
    network, batches = small_network(), CategoryBatches(open_objects(objects).entries, 32, epochs=200, seed=0)
    before = network.backbone.conv1.weight.clone()
    steps = len(batches)
    losses = list(pretune(network, map(batches.__getitem__, range(steps)), steps, 4, pretrained=False))
    assert losses[-1] < 0.6 * math.log(4) and not torch.equal(before, network.backbone.conv1.weight)
