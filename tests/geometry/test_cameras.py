import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from nerfdets_ns.geometry.cameras import floor_in_sight, image_rays, in_view, project, rays_through
from tests.samples import ring_of_cameras

seeds = st.integers(0, 10_000)


def scene(seed):
    points = torch.rand(20, 3, generator=torch.Generator().manual_seed(seed), dtype=torch.float64) - 0.5
    return points, ring_of_cameras(3, seed=seed).to(torch.float64)


@given(seeds)
def test_the_ray_through_a_projection_reaches_the_point_at_its_depth(seed):
    points, cameras = scene(seed)
    pixels, depth = project(points, cameras)
    rays = rays_through(pixels[1], torch.ones(20, dtype=torch.long), cameras)
    assert_close(rays.at(depth[1, :, None])[:, 0], points, atol=1e-5, rtol=0)


@given(seeds)
def test_mirroring_the_world_mirrors_the_image_and_keeps_cameras_right_handed(seed):
    points, cameras = scene(seed)
    (u, v), mirrored = project(points, cameras)[0].unbind(-1), cameras.mirrored()
    assert_close(project(points * torch.tensor([-1, 1, 1]), mirrored)[0], torch.stack([cameras.width - u, v], -1))
    assert (mirrored.world_from_camera.det() > 0).all()


@pytest.mark.parametrize("turns", range(5))
def test_turned_cameras_see_the_turned_image(turns):
    _, cameras = scene(0)
    directions = image_rays(cameras[:1]).directions.view(cameras.height, cameras.width, 3)
    assert_close(image_rays(cameras[:1].turned(turns)).directions, directions.rot90(-turns).flatten(0, 1))


def test_resizing_only_scales_pixel_positions():
    points, cameras = scene(0)
    assert_close(project(points, cameras.resized(96, 8))[0], project(points, cameras)[0] * torch.tensor([2, 0.25]))


def test_a_point_at_or_behind_the_camera_is_not_in_view_and_has_a_finite_gradient():
    cameras = ring_of_cameras(1)
    points = (
        cameras.positions + torch.tensor([[0.0], [-1], [1]]) * cameras.world_from_camera[:, :3, 2]
    ).requires_grad_()
    pixels, depth = project(points, cameras)
    assert in_view(pixels, depth, cameras).tolist() == [[False, False, True]]
    assert torch.autograd.grad(pixels.sum(), points)[0].isfinite().all()


def test_sight_ends_at_the_floor_or_four_metres_ahead():
    cameras = ring_of_cameras(2)
    cameras.world_from_camera[:, :3, 3] = torch.tensor([0.0, 0, 1])
    cameras.world_from_camera[:, :3, 2] = torch.tensor([[1, 0, 0], [0, -0.6, -0.8]])
    assert_close(floor_in_sight(cameras), torch.tensor([[0, -0.75], [4, 0]]))
