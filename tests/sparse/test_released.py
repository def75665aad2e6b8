"""The network computes the same function as the released pixelNeRF."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from nerfdets_ns.geometry.cameras import Cameras, rays_through
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.depths import Depths
from nerfdets_ns.sparse.images import render_views
from nerfdets_ns.sparse.network import PASSES
from nerfdets_ns.sparse.storage import code_order, load_network
from tests.released_checkpoints import seeded_state_dict


@pytest.fixture(scope="module")
def checkpoint(test_data, tmp_path_factory):
    path = tmp_path_factory.mktemp("released") / "pixel_nerf_latest"
    torch.save(seeded_state_dict(test_data / "known-answers/pixelnerf-weights.json"), path)
    return path


@pytest.fixture
def network(checkpoint):
    network = load_network(checkpoint).requires_grad_(False)
    network.config = replace(network.config, skip_empty=False)
    return network


@pytest.fixture(scope="module")
def known(test_data):
    return {name: torch.from_numpy(array) for name, array in np.load(test_data / "known-answers/pixelnerf.npz").items()}


def cameras_of(poses, known):
    """As a reader gives them. The network itself adds the half pixel that released weights were trained with."""
    (fx, fy), (cx, cy) = known["focal"].tolist(), known["principal_point"].tolist()
    intrinsics = torch.tensor([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]).expand(len(poses), 3, 3)
    return Cameras(poses.float() * torch.tensor([1, -1, -1, 1]), intrinsics, 70, 51)


def inputs(known, count):
    images = known["images"].permute(0, 3, 1, 2)
    return Views(cameras_of(known["poses"], known), images, alpha=torch.full_like(images[:, 0], 255))[:count]


def assert_known(found, expected):
    assert_close(found, expected.float(), atol=1e-4, rtol=0)


def test_the_inputs_of_the_mlp(network, known):
    encoded = network.encode(inputs(known, 1), fold=False)
    assert_known(encoded.maps("fine")[0, ..., ::16].permute(2, 0, 1), known["feature_map_every_16th"])
    assert_known(network.features("fine", known["points"], encoded)[0], known["sampled_features"])
    code = network.code(known["points"], known["directions"], encoded.cameras)
    assert_known(code[0], known["encoded_inputs"][:, code_order()])


@pytest.mark.parametrize("fold", [False, True])
@pytest.mark.parametrize("count", [1, 3])
def test_the_fields(network, known, count, fold):
    encoded = network.encode(inputs(known, count), fold=fold)
    for name in PASSES:
        found = network.query(name, known["points"], known["directions"], encoded)
        assert_known(found, known[f"field_{name}_{count}view"])


def test_without_the_first_pool(network, known):
    network.config = replace(network.config, first_pool=False)
    found = network.query("fine", known["points"], known["directions"], network.encode(inputs(known, 1)))
    assert_known(found, known["field_fine_1view_no_first_pool"])


@pytest.mark.parametrize("count", [1, 3])
def test_the_rays(network, known, count):
    camera = network.as_trained(cameras_of(known["target_pose"][None], known))
    rays, _ = rays_through(known["ray_pixels"].float() + 0.5, torch.zeros(16, dtype=torch.long), camera).normalized()
    assert_known(
        torch.stack([rays.origins, rays.directions]), torch.stack([known["ray_origins"], known["ray_directions"]])
    )
    draws = (known[f"draw_{name}"].float() for name in ("coarse", "bin", "within_bin", "depth_normal"))
    depths = Depths(torch.full((16, 1), 2.0), *draws)
    coarse, fine = network.render(rays, network.encode(inputs(known, count)), depths)
    assert_known(depths.coarse(), known["t_coarse"])
    assert_known(depths.fine(coarse.weights, coarse.distance), known[f"t_fine_{count}view"])
    for name, rendering in zip(PASSES, (coarse, fine), strict=True):
        for kind, found in zip(("rgb", "depth", "weights"), rendering, strict=True):
            assert_known(found, known[f"{kind}_{name}_{count}view"])
    assert_known(fine.color + 1 - fine.weights.sum(-1, keepdim=True), known[f"rgb_fine_white_{count}view"])


def test_a_released_checkpoint_renders_an_image(checkpoint, known):
    network = load_network(checkpoint)
    images, _ = render_views(
        network, network.encode(inputs(known, 1)), cameras_of(known["poses"][1:2], known).resized(7, 5)
    )
    assert images.shape == (1, 3, 5, 7) and images.any()
