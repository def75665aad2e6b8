"""`nerfdet` computes the same function as the released NeRF-Det."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from nerfdets_ns.detection.grid import as_rows
from nerfdets_ns.detection.losses import assign, detection_losses, field_losses
from nerfdets_ns.detection.released_weights import convert_released
from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import Cameras, Rays
from nerfdets_ns.scene import RayTargets, Views
from tests.released_checkpoints import seeded_state_dict, unmatched_boxes, with_mmdetection3d_names


@pytest.fixture(autouse=True, scope="module")
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def state_dict(test_data):
    return seeded_state_dict(test_data / "known-answers/nerfdet-weights.json")


@pytest.fixture(scope="module")
def checkpoint(state_dict, tmp_path_factory):
    path = tmp_path_factory.mktemp("released") / "epoch_12.pth"
    torch.save({"meta": {"epoch": 12}, "state_dict": state_dict}, path)
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def detector(checkpoint):
    return load_detector(checkpoint)


@pytest.fixture(scope="module")
def known(test_data):
    return {name: torch.from_numpy(array) for name, array in np.load(test_data / "known-answers/nerfdet.npz").items()}


@pytest.fixture(scope="module")
def views(known):
    poses = known["world_to_camera"].double().inverse().float()
    cameras = Cameras(poses, known["intrinsics"].float().expand(6, 3, 3), 320, 239).reframed(320, 239, shift=0.5)
    return Views(cameras, known["images"].permute(0, 3, 1, 2), fixed_grid=True)


@pytest.fixture(scope="module")
def encoded(detector, views):
    return detector.encode(views)


@pytest.fixture(scope="module")
def traced(detector, encoded):
    """The trace, with the neck's input and outputs."""
    necks = []
    hook = detector.stages[0].neck.register_forward_hook(lambda _, inputs, outputs: necks.extend([*inputs, *outputs]))
    trace = detector.trace(encoded, detector.grid)
    hook.remove()
    return trace, as_rows(necks[0]), torch.cat([as_rows(volume) for volume in necks[1:]])


def assert_within(found, expected, tolerance):
    torch.testing.assert_close(found.double(), expected.double(), atol=tolerance, rtol=0)


def test_features(detector, views, known):
    features = torch.cat([detector.encode(views[start : start + 3]).features for start in (0, 3)])
    assert_within(features.permute(0, 3, 1, 2)[:, ::16, :59:2, ::4], known["features"], 1e-3)


def test_volume(detector, encoded, traced, known):
    trace, volume, _ = traced
    voxels = trace.points[:25600]
    assert_within(encoded.fused.view_count, known["view_count"].flatten(), 0)
    assert_within(detector.field.opacity(voxels, encoded), known["opacity"].flatten(), 1e-3)
    assert_within(volume[known["volume_ids"].long()], known["volume"], 1e-3)


def test_neck_and_head(traced, known):
    trace, _, neck = traced
    ids, (predictions,) = known["point_ids"].long(), trace.predictions
    assert_within(trace.points[ids], known["points"], 1e-5)
    assert_within(trace.seen, known["point_valid"], 0)
    assert_within(neck[ids, ::8], known["neck"], 1e-3)
    for name in ("centerness_logits", "class_logits", "distances"):
        assert_within(getattr(predictions, name)[ids], known[name], 1e-3)


def test_assignment_and_losses(detector, traced, known):
    trace, _, _ = traced
    truth = Boxes.of(known["true_boxes"][:, :3], known["true_boxes"][:, 3:], known["true_labels"]).to(torch.float32)
    assignment = assign(trace.points, detector.grid.points_per_scale, truth)
    labels = torch.full((29200,), -1).index_put((assignment.points,), assignment.boxes.label)
    assert_within(labels, known["assigned_labels"], 0)
    centerness = torch.zeros(29200).index_put((assignment.points,), assignment.centerness)
    assert_within(centerness, known["assigned_centerness"], 1e-4)
    for name, loss in detection_losses(trace.predictions[0], trace.points, trace.seen, assignment).items():
        assert_within(loss, known[f"loss_{name}"], 1e-3)


def test_boxes(detector, encoded, known):
    boxes = detector.detect(encoded)
    found = np.column_stack([boxes.label, boxes.score, boxes.center, boxes.size])
    assert unmatched_boxes(found, np.column_stack([known["labels"], known["scores"], known["boxes"]]), 1e-3) <= 2


def test_rays(detector, encoded, known):
    rays, densities = Rays(known["ray_origins"], known["ray_directions"]), []
    hook = detector.field.density_head.register_forward_hook(lambda _, inputs, output: densities.append(output.relu()))
    rendering = detector.render(encoded, rays)
    hook.remove()
    assert_within(densities[0].view(96, 64), known["ray_sigma"], 5e-3)
    assert_within(rendering.color.flip(-1), known["ray_bgr"], 1e-3)
    assert_within(rendering.depth, known["ray_depth"], 1e-3)
    assert_within(rendering.supported, known["ray_mask"], 0)
    losses = field_losses(rendering, RayTargets(rays, known["ray_true_bgr"].flip(-1), known["ray_true_depth"]))
    assert_within(losses["color"], known["loss_color"], 1e-4)
    assert_within(losses["depth"], known["loss_depth"], 1e-4)


def test_both_namings_give_the_same_weights(state_dict):
    ported = with_mmdetection3d_names(state_dict)
    assert len(ported.keys() - state_dict.keys()) > 40
    (_, original), (_, from_port) = convert_released(state_dict), convert_released(ported)
    assert original.keys() == from_port.keys()
    assert all(torch.equal(original[name], from_port[name]) for name in original)


def test_the_command_finds_the_released_boxes(checkpoint, test_data, tmp_path):
    # The answer is for these frames. The raw scan's are one JPEG generation older, which moves boxes by centimetres.
    scan = test_data / "scannet-sample/mmdetection3d/posed_images/scene9000_00"
    command = ["-m", "nerfdets_ns.cli", "detect", scan, "--out", tmp_path, "--weights", checkpoint]
    subprocess.run([sys.executable, *command, "--precision", "float32"], check=True)
    found, expected = (
        json.loads(path.read_text())["boxes"]
        for path in (tmp_path / "scene9000_00/boxes.json", test_data / "known-answers/nerfdet-scene9000_00.json")
    )
    names = sorted({box["label"] for box in found + expected})
    rows = [
        [[names.index(b["label"]), b["score"], *b["center"], *b["size"]] for b in side] for side in (found, expected)
    ]
    assert unmatched_boxes(*rows, 2e-3) <= 2
