import math

import pytest
import torch

from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.viz.close_ups import best_views
from nerfdets_ns.viz.draft import Box, packed
from nerfdets_ns.viz.placing import boxes_on_ray, clicked_point, floor_height, new_box, tightened

DOWN = torch.tensor([0.0, 0, -1])
SHELF = Box("shelf", (0.0, 0.0, 1.0), (2.0, 0.4, 2.0), math.pi / 2)


def block(low, high):
    return torch.cartesian_prod(*(torch.linspace(start, end, 11) for start, end in zip(low, high, strict=True)))


FLOOR, CRATE = block((-2, -2, 0.1), (2, 2, 0.1)), block((0, 0, 0.2), (0.4, 0.6, 0.7))
POINTS = torch.cat([FLOOR, CRATE])


@pytest.mark.parametrize(("origin", "met"), [((0, 0.8, 5), [1, 0]), ((0.8, 0, 5), []), ((0, 0.8, -1), [])])
def test_a_ray_meets_turned_boxes_smallest_first(origin, met):
    cup = Box("cup", (0.0, 0.8, 1.0), (0.1, 0.1, 0.1))
    assert boxes_on_ray([SHELF, cup], torch.tensor(origin).float(), DOWN) == met
    assert boxes_on_ray([], torch.tensor(origin).float(), DOWN) == []


def test_a_click_lands_on_the_nearest_points_or_else_the_floor():
    floor = floor_height(POINTS)
    assert clicked_point(POINTS, floor, torch.tensor([0.2, 0.3, 5]), DOWN).tolist() == pytest.approx([0.2, 0.3, 0.7])
    assert clicked_point(POINTS, floor, torch.tensor([9.0, 0, 5]), DOWN).tolist() == pytest.approx([9, 0, 0.1], 1e-5)
    assert clicked_point(POINTS[:0], floor, torch.tensor([0.0, 0, 5]), -DOWN) is None


def test_a_new_box_is_like_its_class_and_stands_on_the_floor_unless_it_hangs():
    assert new_box("shelf", torch.tensor([1.0, 2, 1.5]), 0.25, [SHELF]) == Box(
        "shelf", (1, 2, 1.25), SHELF.size, SHELF.yaw
    )
    assert new_box("clock", torch.tensor([1.0, 2, 1.5]), 0.25, [SHELF]) == Box("clock", (1, 2, 1.5), (0.5, 0.5, 0.5))


def test_a_box_shrinks_onto_its_object_and_keeps_to_the_floor():
    box = tightened(Box("crate", (0.0, 0.0, 0.5), (2.0, 2.0, 1.2), math.pi / 2), POINTS, 0.1)
    assert box.center == pytest.approx((0.2, 0.3, 0.4))
    assert box.size == pytest.approx((0.6, 0.4, 0.6))
    assert tightened(SHELF, FLOOR, 0.1) == SHELF


def test_the_best_view_faces_the_box_with_nothing_in_between():
    poses = torch.tensor([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 1], [0, 0, 0, 1]]).repeat(3, 1, 1)
    poses[:, :2, 3] = torch.tensor([[0, 3], [-1, -3], [1, -3.5]])  # All look along +y.
    cameras = Cameras(poses, torch.tensor([[250.0, 0, 160], [0, 250, 120], [0, 0, 1]]).repeat(3, 1, 1), 320, 240)
    box = packed([Box("crate", (0.0, 0.0, 1.0), (0.5, 0.5, 0.5))])
    assert best_views(box, cameras, POINTS[:0], 3) == [1, 2]
    assert best_views(box, cameras, block((-0.9, -2, 0.8), (-0.5, -2, 1.2)), 1) == [2]
