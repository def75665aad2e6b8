import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from shapely import Polygon
from torch.testing import assert_close

from nerfdets_ns.geometry.boxes import Boxes, paired_iou, same_class_iou, suppress_overlaps
from tests.samples import random_boxes

seeds = st.integers(0, 10_000)


def shapely_iou(first, second):
    def iou(a, b):
        height = max(0, min(a[4, 2], b[4, 2]) - max(a[0, 2], b[0, 2]))
        a_floor, b_floor = Polygon(a[:4, :2]), Polygon(b[:4, :2])
        shared = a_floor.intersection(b_floor).area * height
        return shared / (a_floor.area * (a[4, 2] - a[0, 2]) + b_floor.area * (b[4, 2] - b[0, 2]) - shared)

    return torch.tensor(list(map(iou, first.corners().numpy(), second.corners().numpy())))


@given(seeds, st.booleans(), st.booleans())
def test_iou_agrees_with_shapely(seed, first_oriented, second_oriented):
    first, second = (
        random_boxes(10, seed, oriented=first_oriented),
        random_boxes(10, seed + 1, oriented=second_oriented),
    )
    assert_close(paired_iou(first, second), shapely_iou(first, second), atol=1e-6, rtol=0)


@pytest.mark.parametrize("quarter_turns", range(4))
def test_a_box_fills_itself_however_it_is_described(quarter_turns):
    boxes = random_boxes(20, 0).to(torch.float32)
    size = boxes.size[:, [1, 0, 2]] if quarter_turns % 2 else boxes.size
    yaw = (boxes.yaw + quarter_turns * math.pi / 2).requires_grad_()
    iou = paired_iou(replace(boxes, size=size, yaw=yaw), boxes)
    assert_close(iou, torch.ones(20), atol=1e-4, rtol=0)
    assert torch.autograd.grad(iou.sum(), yaw)[0].abs().max() < 20


def test_iou_has_the_gradient_of_its_values():
    first, second = random_boxes(12, 0), random_boxes(12, 1)
    inputs = [tensor.requires_grad_() for tensor in (first.center, first.size, first.yaw)]
    assert torch.autograd.gradcheck(lambda *box: paired_iou(Boxes(*box, first.label, first.score), second), inputs)


def test_yaw_learns_from_exactly_zero():
    truth = Boxes.of([[0, 0, 0]], [[2, 1, 1]], [0], [0.4])
    yaw = torch.zeros(1, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.grad(paired_iou(replace(truth, yaw=yaw), truth).sum(), yaw)[0] > 0.01


def test_yaw_is_anticlockwise():
    corners = Boxes.of([[0, 0, 0]], [[2, 0, 0]], [0], [math.pi / 2]).corners()
    assert_close(corners[0, 1], torch.tensor([0, 1, 0], dtype=torch.float64))


@given(seeds)
def test_mirrored_boxes_have_mirrored_corners(seed):
    boxes = random_boxes(5, seed)
    assert_close(boxes.mirrored().corners()[:, [1, 0, 3, 2, 5, 4, 7, 6]], boxes.corners() * torch.tensor([-1, 1, 1]))


@given(seeds, st.booleans(), st.sampled_from([7, 256]))
def test_nms_agrees_with_the_plain_loop(seed, oriented, block):
    boxes = random_boxes(40, seed, classes=2, oriented=oriented)
    iou, kept = same_class_iou(boxes, boxes), []
    for index in boxes.score.argsort(descending=True).tolist():
        if all(iou[index, other] <= 0.25 for other in kept):
            kept.append(index)
    assert_close(suppress_overlaps(boxes, 0.25, block=block).score, boxes.score[kept])


def test_nms_keeps_a_cabinet_above_another_and_takes_no_boxes():
    stacked = Boxes.of([[0, 0, 0.5], [0, 0, 1.8]], [[1, 1, 1]] * 2, [0, 0], [0.3, 0.3])
    assert len(suppress_overlaps(stacked, 0.25)) == 2
    assert len(suppress_overlaps(stacked[:0], 0.25)) == 0


def test_relabelling_goes_by_name_and_drops_strangers():
    boxes = Boxes.of([[0, 0, 0]] * 3, [[1, 1, 1]] * 3, [0, 1, 2])
    assert boxes.relabelled(["bed", "door", "sofa"], ["sofa", "bed"]).label.tolist() == [1, 0]
    assert len(boxes[:0].relabelled([], ["sofa"])) == 0
