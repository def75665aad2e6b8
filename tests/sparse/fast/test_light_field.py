from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from nerfdets_ns.data.object_batches import ObjectBatch, around_object, draw_object_rays
from nerfdets_ns.fit import fit
from nerfdets_ns.geometry.cameras import image_rays, in_view, project
from nerfdets_ns.messages import DataError
from nerfdets_ns.ops.rendering import compositing_weights
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.fast.config import FAST, LightFieldConfig
from nerfdets_ns.sparse.fast.grid_field import EMPTY_LOGIT, HALF_SIDE, GridField, stopping
from nerfdets_ns.sparse.fast.grids import cell_centres, sample
from nerfdets_ns.sparse.fast.painter import _spread_colors
from nerfdets_ns.sparse.fast.photos import Photos, look_up
from nerfdets_ns.sparse.fast.symmetry import ring_means, symmetric_hulls
from nerfdets_ns.sparse.fast.unet import packed, spread
from nerfdets_ns.sparse.images import render_rays, render_views
from nerfdets_ns.sparse.storage import load_network, load_shipped, save_network
from tests.samples import object_views, ring_of_cameras, small_light_field


def batch_of(*objects, inputs=2):
    random = np.random.default_rng(0)
    targets = [draw_object_rays(views, around_object(views), 96, random) for views in objects]
    return ObjectBatch([views[:inputs] for views in objects], targets, seed=0, progress=0.5)


def points_in_cube(count=500):
    return 2 * torch.rand(count, 3, generator=torch.Generator().manual_seed(0)) - 1


@pytest.fixture(scope="module")
def views():
    return object_views()


@pytest.fixture(scope="module")
def network():
    return small_light_field().requires_grad_(False)


@pytest.mark.parametrize("axes", [2, 3])
def test_a_grid_of_its_own_cell_centres_gives_each_place_back(axes):
    grid = cell_centres(6, axes, torch.device("cpu")).view(1, *[6] * axes, axes)
    places = 1.3 * points_in_cube()[None, :, :axes]
    assert_close(sample(grid, places), places.clamp(-5 / 6, 5 / 6))
    assert_close(spread(packed(grid)), grid)


def test_stopping_is_the_usual_compositing():
    thickness = 3 * torch.rand(7, 9, generator=torch.Generator().manual_seed(0))
    assert_close(stopping(thickness), compositing_weights(1 - (-thickness).exp()))


def test_a_ray_ends_at_a_solid_ball_in_the_grid():
    centre = torch.tensor([0.3, -0.2, 0.1])
    inside = 0.5 - (HALF_SIDE * cell_centres(48, 3, torch.device("cpu")) - centre).norm(dim=-1)
    grid = GridField.of((5 + 200 * inside).clamp(min=EMPTY_LOGIT).view(1, 48, 48, 48, 1))
    assert_close(grid.bounds[0], centre + torch.tensor([[-0.585], [0.585]]), atol=0.045, rtol=0)
    outward = torch.nn.functional.normalize(points_in_cube(50), dim=-1)[None]
    assert_close(
        grid.march(centre + 4 * outward, -outward, 64).mean_distance(), torch.full((1, 50, 1), 3.5), atol=0.03, rtol=0
    )


def test_a_point_keeps_its_colour_when_any_camera_is_turned_to_the_cube():
    cameras = ring_of_cameras(3, 90, 60).scaled(2.0)
    row, column = torch.meshgrid(torch.arange(60) + 0.5, torch.arange(90) + 0.5, indexing="ij")
    images = torch.stack([2 * column, 4 * row, 0 * row]).byte().expand(3, -1, -1, -1)
    photos = Photos.of(Views(cameras, images, alpha=torch.full((3, 60, 90), 255).byte()), 1, 32)
    points = 0.5 * points_in_cube()
    pixels, depth = project(points, cameras)
    seen = in_view(pixels, depth, cameras) & (pixels[..., 1] < 57)
    found = look_up(photos.rgba, photos.project(points[None])[0])[0, ..., :2] * 255 / torch.tensor([2, 4])
    assert seen.sum() > 100
    assert_close(found[seen], pixels[seen], atol=0.15, rtol=0)


def test_the_order_of_the_views_changes_nothing(network, views):
    one, other = (
        render_views(network, network.encode(views[order]), views.cameras[[5]])[0] for order in ([0, 1, 2], [2, 0, 1])
    )
    assert one.any() and (one.int() - other.int()).abs().max() <= 1


def test_colour_depends_on_the_direction_and_density_does_not(network, views):
    features, points = network.features([views[:3]]), 0.4 * points_in_cube()[None]
    up = torch.tensor([0.0, 0, 1]).expand_as(points)
    (density, color), (other_density, other_color) = (network.shader(features, points, way) for way in (up, -up))
    assert torch.equal(density, other_density) and not torch.allclose(color, other_color, atol=1e-3)


def test_a_ray_that_misses_the_hull_is_black():
    network, views = small_light_field(encoder_side=64, volume_side=16), object_views(1, size=64)
    encoded = network.encode(views[:2])
    color, _, opacity = render_rays(network, encoded, image_rays(views.cameras[[0]]))
    far_from_it = torch.nn.functional.max_pool2d(views.alpha[:1].float(), 21, 1, 10).flatten() == 0
    assert far_from_it.any() and not color[far_from_it].any() and opacity[~far_from_it].any()


def test_objects_in_one_pass_get_the_features_that_each_gets_alone(network, views):
    objects = [views[:2], object_views(1)[:2]]
    together = network.features(objects)
    assert_close(together.volume, torch.cat([network.features([one]).volume for one in objects]), atol=1e-4, rtol=1e-4)


def test_every_weight_learns_from_objects_of_mixed_sizes(views):
    network = small_light_field()
    losses = network(batch_of(views, object_views(1, size=24), object_views(2)))
    sum(losses.values()).backward()
    assert [name for name, one in network.named_parameters() if not 0 < one.grad.abs().sum() < torch.inf] == []


def test_an_empty_photo_gives_black_and_a_finite_loss(network, views):
    empty = replace(views, images=views.images * 0, alpha=views.alpha * 0, depth=None)
    assert not render_views(network, network.encode(empty[:2]), views.cameras[[3]])[0].any()
    assert sum(network(batch_of(empty)).values()).isfinite()


def test_training_fits_an_object(views):
    network, batch = small_light_field(), batch_of(views)
    first, *_, last = fit(network, replace(FAST.recipe, learning_rate=5e-3), 30, lambda step: [batch])
    assert all(last[name] < 0.8 * first[name] for name in ("color", "alpha", "depth", "grid"))


def test_half_precision_storage_keeps_the_network(network, views, tmp_path):
    save_network(network, tmp_path / "w.safetensors", torch.float16)
    loaded = load_network(tmp_path / "w.safetensors")
    assert loaded.config == network.config
    assert_close(loaded.state_dict(), network.state_dict(), atol=1e-3, rtol=1e-3)


def test_the_shipped_weights_are_refused_by_other_sizes(network):
    with pytest.raises(DataError, match="pretrained False"):
        load_shipped(network)


@pytest.mark.parametrize(
    "change", [{"encoder_side": 100}, {"volume_side": 30}, {"image_widths": ()}, {"fine_samples": 1}]
)
def test_sizes_that_cannot_work_are_refused(change):
    with pytest.raises(DataError):
        LightFieldConfig(**change)


def test_a_symmetry_carves_only_what_lacks_it():
    x, y, z = cell_centres(32, 3, torch.device("cpu")).view(1, 32, 32, 32, 3).unbind(-1)
    radius = x.hypot(y)
    can = (4 * (0.6 - radius)).clamp(0, 1) * (z.abs() < 0.5)
    spout = ((x > 0.7) & (y.abs() < 0.1) & (z.abs() < 0.1)).float()
    assert_close(symmetric_hulls(can), can[..., None].expand(-1, -1, -1, -1, 8), atol=0.1, rtol=0)
    kept = (symmetric_hulls(can + spout) * spout[..., None]).amax((0, 1, 2, 3))
    assert kept.tolist() == [0, 1, 0, 0, 0, 1, 0, 0]
    assert_close(ring_means((radius + x)[..., None])[..., 0], radius, atol=0.06, rtol=0)


def test_photos_are_the_same_whether_resized_or_warped(views):
    moved = replace(views, cameras=views.cameras.reframed(32, 32, shift=0.02))
    assert (Photos.of(views, 1, 32).rgba - Photos.of(moved, 1, 32).rgba).abs().mean() < 0.004


def test_a_stripe_that_is_seen_on_one_side_is_offered_all_round():
    seen = torch.zeros(1, 32, 16, 16, 4)
    seen[0, 8, 6:10, 13], seen[0, 24, 6:10, 13] = torch.tensor([5.0, 0, 0, 5]), torch.tensor([0.0, 0, 5, 5])
    colors, counts = _spread_colors(seen)
    behind, beside = (0, 8, 7, 2), (0, 24, 13, 7)
    assert counts[behind][0] < 0.01
    for way in (3, 4, 5, 7):  # Along the level, around the axis, mirrored in x, and turned.
        assert_close(colors[behind][:, way], torch.tensor([1.0, 0, 0]), atol=0.05, rtol=0)
    assert_close(colors[beside][:, 4], torch.tensor([0.0, 0, 1]), atol=0.05, rtol=0)
