"""Splats of a field that is known exactly: a striped ball."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from nerfdets_ns.formats.splats import Splats, read_splats, write_splats
from nerfdets_ns.messages import DataError
from nerfdets_ns.metrics.images import psnr
from nerfdets_ns.sparse.images import render_rgba, surrounding_cameras, turntable_cameras
from nerfdets_ns.sparse.refinement import Gaussians, gsplat_is_ready, rasterize_with_gsplat, refined, refining_cameras
from nerfdets_ns.sparse.splats import surface_splats
from nerfdets_ns.sparse.surface import extract_mesh
from tests.sparse.splatting import rasterize

RADIUS = 0.8
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="gsplat needs CUDA")


class Ball:
    device, config, surface_density, rays_per_pass = torch.device("cpu"), SimpleNamespace(skip_empty=False), 1.0, 4096
    smoothing_length = 0

    def as_trained(self, cameras, enlargement):
        return cameras

    def density(self, points, encoded):
        return 1 + RADIUS - points.norm(dim=-1)

    def colors(self, points, directions, encoded):
        from_outside = (points * directions).sum(-1, keepdim=True) < 0
        return (0.5 + 0.5 * (6 * points).sin()) * from_outside

    def trace(self, rays, encoded):
        nearest = -(rays.origins * rays.directions).sum(-1)
        inside = nearest**2 - rays.origins.square().sum(-1) + RADIUS**2
        hit, distance = (inside > 0).float(), nearest - inside.clamp(min=0).sqrt()
        return self.colors(rays.at(distance[:, None])[:, 0], rays.directions, None) * hit[:, None], distance * hit, hit


def seen_at(side):
    return SimpleNamespace(cameras=turntable_cameras(3, side))


def ball_splats(side, resolution=24):
    return surface_splats(Ball(), seen_at(side), extract_mesh(Ball(), None, resolution))


def psnr_of(splats, side):
    cameras = turntable_cameras(3, side)
    drawn = torch.stack([rasterize(Gaussians.of(splats, "cpu"), cameras[[view]]) for view in range(3)])
    return psnr(drawn[..., :3], render_rgba(Ball(), seen_at(side), cameras)[..., :3] / 255)


@pytest.mark.parametrize("resolution", [16, 64], ids=["coarse mesh", "fine mesh"])
def test_discs_lie_on_the_surface_and_hide_its_far_side(resolution):
    splats, camera = ball_splats(48, resolution), turntable_cameras(7, 96)[[1]]
    assert 0.8 < len(splats) / (4 * np.pi * RADIUS**2 / (0.6 * 4.03 / 1.389 / 48) ** 2) < 1.3
    assert_allclose(np.linalg.norm(splats.centers, axis=1), RADIUS, atol=0.015)
    thinnest = np.linalg.eigh(splats.covariances)[1][..., 0]
    assert abs((thinnest * splats.centers).sum(-1)).min() > 0.98 * RADIUS
    gaussians = Gaussians.of(splats, "cpu")
    near_side = Gaussians(*(part[gaussians.centers @ camera.positions[0] > 0] for part in gaussians))
    drawn, truth = rasterize(near_side, camera), render_rgba(Ball(), seen_at(48), camera)[0] / 255
    inside = truth[..., 3] > 0
    assert drawn[inside][:, 3].min() > 0.9 and drawn[..., 3].sum() < 1.12 * inside.sum()
    assert psnr(drawn[inside][:, :3], truth[inside][:, :3]) > 24


def test_an_empty_surface_gives_a_file_with_no_splats(tmp_path):
    fog = Ball()
    fog.surface_density = 9.0
    splats = surface_splats(fog, seen_at(16), extract_mesh(fog, None, 8))
    write_splats(tmp_path / "splats.ply", splats.moved(np.eye(4)))
    assert len(read_splats(tmp_path / "splats.ply")) == 0


def test_moving_splats_moves_their_gaussians():
    splats, matrix = ball_splats(16), np.eye(4)
    matrix[:3] = np.column_stack([7 * Rotation.from_rotvec([1, -2, 0.5]).as_matrix(), [3, 4, 5]])
    moved, linear = splats.moved(matrix), matrix[:3, :3]
    assert_allclose(moved.covariances, linear @ splats.covariances @ linear.T, atol=1e-6)
    assert_allclose((moved.centers - [3, 4, 5]) @ linear / 49, splats.centers, atol=1e-6)


def test_the_file_has_the_originals_properties_and_encodings(tmp_path):
    import trimesh

    splats, path = replace(ball := ball_splats(16), opacities=np.linspace(0, 1, len(ball))), tmp_path / "splats.ply"
    write_splats(path, splats)
    rows = trimesh.load(path).metadata["_ply_raw"]["vertex"]["data"]

    def columns(prefix, count):
        return np.column_stack([rows[f"{prefix}_{index}"] for index in range(count)])

    assert " ".join(rows.dtype.names) == (
        "x y z nx ny nz f_dc_0 f_dc_1 f_dc_2 opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3"
    )
    assert_allclose(np.column_stack([rows[axis] for axis in "xyz"]), splats.centers)
    assert_allclose(0.5 + 0.28209479 * columns("f_dc", 3), splats.colors, atol=1e-6)
    assert_allclose(torch.tensor(rows["opacity"].copy()).sigmoid(), splats.opacities, atol=2e-6)
    assert_allclose(np.exp(columns("scale", 3)), splats.scales, rtol=1e-5)
    normals = Rotation.from_quat(columns("rot", 4)[:, [1, 2, 3, 0]]).apply([0, 0, 1])
    assert abs((normals * splats.centers).sum(-1)).min() > 0.95 * RADIUS

    for name in Splats.__dataclass_fields__:
        assert_allclose(getattr(read_splats(path), name), getattr(splats, name), atol=2e-6)
    path.write_bytes(path.read_bytes()[:-68])
    with pytest.raises(DataError, match="cut short"):
        read_splats(path)


@pytest.mark.parametrize(
    ("device", "rasterizer", "side", "steps"),
    [("cpu", rasterize, 16, 48), pytest.param("cuda", rasterize_with_gsplat, 24, 600, marks=needs_cuda)],
)
def test_refinement_brings_splats_closer_in_views_that_it_did_not_see(device, rasterizer, side, steps):
    cameras = refining_cameras(splats := ball_splats(side))
    colors, images = splats.colors.copy(), render_rgba(Ball(), seen_at(side), cameras).to(device)
    with torch.no_grad():
        better = refined(splats, cameras, images, rasterizer, steps)
    assert psnr_of(better, cameras.width) > psnr_of(splats, cameras.width) + 3
    assert psnr_of(better, 2 * cameras.width) > psnr_of(splats, 2 * cameras.width) and (splats.colors == colors).all()
    assert_allclose(np.linalg.norm(better.rotations, axis=1), 1, atol=1e-5)
    assert 0 <= better.colors.min() <= better.colors.max() <= 1


@needs_cuda
def test_gsplat_draws_what_the_plain_rasteriser_does():
    assert gsplat_is_ready()
    splats, camera = ball_splats(32), surrounding_cameras(5, 64)[[1]]
    fast = rasterize_with_gsplat(Gaussians.of(splats, "cuda"), camera.to("cuda"))
    assert psnr(fast.cpu(), rasterize(Gaussians.of(splats, "cpu"), camera)) > 45


@pytest.mark.parametrize("backend", [SimpleNamespace(_C=None), None], ids=["no compiler", "failed build"])
def test_gsplat_without_kernels_is_explained_once(monkeypatch, caplog, backend):
    monkeypatch.setitem(sys.modules, "gsplat.cuda._backend", backend)
    gsplat_is_ready.cache_clear()
    answers = gsplat_is_ready(), gsplat_is_ready()
    gsplat_is_ready.cache_clear()
    assert answers == (False, False) and caplog.text.count("nvcc") == 1
