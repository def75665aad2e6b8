from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from benchmarks.plain import PlainDetector, plain_operations
from nerfdets_ns.data.frames import ImageSize
from nerfdets_ns.detection import field, fusion, released
from nerfdets_ns.detection.config import NERFDET, NERFDETS
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.head import Predictions
from nerfdets_ns.detection.losses import assign
from nerfdets_ns.fit import Recipe, fit
from nerfdets_ns.geometry.boxes import paired_iou, turn
from nerfdets_ns.geometry.cameras import image_rays
from nerfdets_ns.messages import DataError
from nerfdets_ns.metrics.boxes import score_boxes
from nerfdets_ns.ops.dinov2 import patch_features
from nerfdets_ns.ops.lift import lift_reference
from nerfdets_ns.scene import Views
from tests.samples import BOXES, CLASSES, SMALL, random_views, small_detector, small_example

RELEASED = {"fusion": "released", "offset_stages": 0, "field": replace(SMALL.field, released=True)}


@pytest.fixture
def in_float64():
    """In float32, rounding tips a ReLU over now and then, and that moves the gradients."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def stirred(detector):
    """Offsets and fusion logits start at zero, which would hide their faults."""
    with torch.no_grad():
        for parameter in detector.stages.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    return detector


@torch.no_grad()
def outputs(detector, views):
    encoded = detector.encode(views)
    last = detector.trace(encoded, detector.grid).predictions[-1]
    return last.class_logits, last.distances, detector.render(encoded, image_rays(random_views().cameras[:1])[::50])


def gradients(detector, example):
    losses = detector(example)
    trained = {name: value for name, value in detector.named_parameters() if value.requires_grad}
    return losses, dict(zip(trained, torch.autograd.grad(sum(losses.values()), list(trained.values())), strict=True))


def test_the_order_of_views_changes_nothing():
    detector, views = stirred(small_detector()).eval(), random_views()
    assert_close(outputs(detector, views[torch.randperm(8)]), outputs(detector, views), atol=1e-4, rtol=1e-4)


def test_a_view_that_sees_nothing_changes_nothing():
    detector, views = stirred(small_detector()).eval(), random_views()
    poses = views.cameras.world_from_camera.clone()
    poses[0, :3, 3] += 100 * poses[0, :3, 2]
    blinded = replace(views, cameras=replace(views.cameras, world_from_camera=poses))
    assert_close(outputs(detector, blinded), outputs(detector, views[1:]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("changes", [{}, {"fusion": "mean"}, RELEASED])
def test_dense_lifting_gives_the_same_losses_and_gradients(changes, monkeypatch, in_float64):
    views = random_views()
    views = replace(views, cameras=views.cameras.to(torch.float64))
    detector, example = stirred(small_detector(**changes)), small_example(views, BOXES.to(torch.float64))
    monkeypatch.setattr("nerfdets_ns.detection.field.CPU_POINTS_PER_PASS", 12 * SMALL.field.samples)
    fast = gradients(detector, example)
    for module in (field, fusion, released):
        monkeypatch.setattr(module, "lift", lift_reference)
    assert_close(fast, gradients(detector, example), atol=1e-7, rtol=1e-6)


@pytest.mark.parametrize("changes", [{"fusion": "mean", "offset_stages": 0}, RELEASED])
def test_pooling_views_as_they_are_encoded_changes_nothing(changes, monkeypatch):
    detector, views = stirred(small_detector(**changes)).eval(), random_views()
    whole = outputs(detector, views)
    monkeypatch.setattr("nerfdets_ns.detection.detector.PIXELS_PER_PASS", {"cpu": 3 * 48 * 32})
    assert detector.encode(views).features.numel() == 0
    assert_close(outputs(detector, views), whole, atol=1e-4, rtol=1e-4)


def test_the_benchmarks_baseline_gives_the_same_losses_and_gradients(in_float64, monkeypatch):
    monkeypatch.setattr("nerfdets_ns.detection.detector.PIXELS_PER_PASS", {"cpu": 3 * 48 * 32})
    views = random_views()
    views = replace(views, cameras=views.cameras.to(torch.float64))
    detector, example = stirred(small_detector(**RELEASED)), small_example(views, BOXES.to(torch.float64))
    plain = PlainDetector(detector.config, CLASSES, oriented=True)
    plain.load_state_dict(detector.state_dict())
    with plain_operations():
        expected = gradients(plain, example)
    assert_close(gradients(detector, example), expected, atol=1e-6, rtol=1e-6)


def test_every_trained_weight_gets_a_gradient():
    detector = stirred(small_detector())
    torch.nn.init.ones_(detector.backbone.layer2[0].bn2.weight)
    torch.nn.init.ones_(detector.backbone.layer2[1].bn2.weight)
    losses, found = gradients(detector, small_example())
    stages = {f"stage{index}_{name}" for index in range(3) for name in ("class", "centerness", "box", "yaw")}
    assert losses.keys() == stages | {"color", "depth"}
    assert [name for name, gradient in found.items() if not gradient.any()] == []


@pytest.mark.parametrize(("max_offset", "learns"), [(2.0, True), (0.0, False)])
def test_offsets_learn_from_the_next_stage_from_the_first_step(max_offset, learns):
    detector = small_detector(max_offset=max_offset)
    detector(small_example())["stage1_class"].backward()
    assert bool(detector.stages[0].offsets.conv.weight.grad.any()) == learns


def test_offsets_start_from_the_grid_and_stay_within_two_cells():
    detector, sampled = small_detector().eval(), []
    for stage in detector.stages:
        stage.fusion.register_forward_hook(lambda _, inputs, output: sampled.append(inputs[0]))
    for stage in detector.stages[:2]:
        torch.nn.init.constant_(stage.offsets.conv.bias, 100)
    detector.detect(detector.encode(random_views()))
    assert_close(sampled[1], sampled[0] + 2 * detector.grid.cell)
    assert_close(sampled[2], sampled[1])


def test_weighted_fusion_is_one_linear_layer_after_sampling():
    detector = stirred(small_detector())
    encoded, layer = detector.encode(random_views(1)), detector.stages[0].fusion
    point = torch.tensor([[0.1, 0.2, 0.8]])
    feature = fusion.MeanFusion(SMALL)(point, encoded).features
    code = torch.sin(30 * layer.distance_code((point - encoded.cameras.positions).norm(dim=-1, keepdim=True) / 8))
    assert_close(layer(point, encoded).features, layer.linear(torch.cat([feature, code], -1))[:, : SMALL.width])


def test_without_depth_there_is_no_depth_loss():
    assert "depth" not in small_detector()(small_example(replace(random_views(), depth=None)))


@pytest.mark.parametrize("changes", [{}, RELEASED])
@pytest.mark.parametrize("fault", ["no boxes", "one frame", "portrait", "blind"])
def test_awkward_rooms_give_finite_gradients(fault, changes):
    views = {"one frame": random_views(1), "portrait": random_views(8, 30, 48)}.get(fault, random_views())
    if fault == "blind":
        views = replace(views, cameras=views.cameras.shifted(torch.tensor([0, 0, 100])))
    detector = small_detector(**changes)
    losses, found = gradients(detector, small_example(views, BOXES[:0] if fault == "no boxes" else BOXES))
    assert all(value.isfinite().all() for value in (*losses.values(), *found.values()))
    assert (len(detector.eval().detect(detector.encode(views), min_score=0.0)) == 0) == (fault == "blind")


def test_the_grid_grows_to_what_was_filmed_except_on_scannet():
    detector, views = small_detector(), random_views()
    far = views.cameras.shifted(torch.tensor([3.0, 0, 0]))
    assert detector.grid_for(replace(views, cameras=far)) == detector.grid
    grid = detector.grid_for(Views(far, views.images))
    assert_close(grid.cell, detector.grid.cell)
    assert (grid.bounds[0] <= detector.grid.bounds[0] + 1e-5).all() and grid.bounds[1, 0] >= far.positions[:, 0].max()
    window = detector.grid.window(grid.bounds[:, :2], focus=(100.0, 0.0))
    assert window.shape == detector.grid.shape
    assert_close(window.bounds[1, 0], grid.bounds[1, 0])


def test_assigned_points_decode_to_their_turned_boxes():
    grid = small_detector().grid
    points = grid.points()
    assignment = assign(points, grid.points_per_scale, BOXES)
    boxes, count = assignment.boxes, len(assignment.points)
    local = turn(points[assignment.points] - boxes.center, -boxes.yaw)
    distances = torch.stack([boxes.size / 2 + local, boxes.size / 2 - local], dim=-1).flatten(1)
    assert set(boxes.label.tolist()) == {0, 1} and (distances > 0).all()
    regression = torch.cat([distances.log(), boxes.yaw[:, None]], dim=1)
    predictions = Predictions(torch.zeros(count, 2), torch.zeros(count), regression, distances)
    assert paired_iou(predictions.boxes(points[assignment.points], torch.arange(count)), boxes).min() > 0.999


@pytest.mark.parametrize("oriented", [False, True])
def test_it_learns_a_room(oriented):
    detector, views = small_detector(oriented, offset_stages=1), random_views()
    truth = BOXES if oriented else replace(BOXES, yaw=torch.zeros(2))
    recipe = Recipe(learning_rate=5e-3, decay="cosine")
    list(fit(detector, recipe, 70, lambda step: [small_example(views, truth, step, flip=False)]))
    found = detector.eval().detect(detector.encode(views))
    assert score_boxes([(found, truth)], CLASSES)["mAP_0.50"] == 1
    assert bool(found.yaw.any()) == oriented


@pytest.mark.parametrize("changes", [{}, RELEASED])
def test_bfloat16_stays_close_to_float32(changes):
    detector, views = stirred(small_detector(**changes)).eval(), random_views()
    exact, (exact_losses, _) = outputs(detector, views)[0], gradients(detector, small_example())
    detector.use_bfloat16 = True
    assert 0 < (outputs(detector, views)[0] - exact).abs().mean() < 0.05
    losses, found = gradients(detector, small_example())
    assert_close(losses, exact_losses, atol=0.02, rtol=0.05)
    assert all(gradient.isfinite().all() for gradient in found.values())


@pytest.mark.parametrize(("method", "millions"), [(NERFDET, 103), (NERFDETS, 259)])
def test_the_full_methods_have_their_known_sizes(method, millions):
    with torch.device("meta"):
        detector = Detector(method.detector, [str(label) for label in range(18)], oriented=False)
    assert sum(value.numel() for value in detector.parameters()) / 1e6 == pytest.approx(millions, abs=1.5)


@pytest.mark.parametrize("changes", [{"grid": (10, 12, 4)}, {"grid": (4000, 4000, 16)}, {"images": ImageSize(32, 48)}])
def test_impossible_settings_are_refused(changes):
    with pytest.raises(DataError, match="settings cannot be used"):
        replace(SMALL, **changes)


def test_dinov2s_cached_features_give_the_losses_of_its_images():
    detector, example = small_detector(backbone="dinov2"), small_example(flip=False)
    cached = replace(example.sources, features=patch_features(example.sources.images))
    assert_close(detector(replace(example, sources=cached)), detector(example))
    assert detector(replace(example, sources=replace(cached, features=0 * cached.features))) != detector(example)


def test_cached_features_are_mirrored_with_their_images_only_on_request():
    views = random_views()
    views = replace(views, features=views.images.permute(0, 2, 3, 1))
    examples = [small_example(views, seed=seed, flip_features=True) for seed in range(6)]
    assert all(torch.equal(one.sources.features, one.sources.images.permute(0, 2, 3, 1)) for one in examples)
    assert any(small_example(views, seed=seed).sources.features is None for seed in range(6))
