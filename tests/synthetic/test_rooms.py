import pickle

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from nerfdets_ns.geometry.boxes import paired_iou, turn
from nerfdets_ns.geometry.cameras import image_rays
from nerfdets_ns.synthetic.groups import CLASSES
from nerfdets_ns.synthetic.raycast import RayCaster
from nerfdets_ns.synthetic.rooms import make_room

SMALL = {"frames": 24, "width": 64, "height": 48}


@pytest.fixture(scope="module")
def rooms():
    return [make_room(0, index, **SMALL) for index in range(24)]


def layout_of(room):
    return room.frames.prepare.args[0]


def outside(points, boxes):
    """How far each point lies beyond each box's nearest face; negative inside."""
    local = turn(points[..., None, :] - boxes.center, -boxes.yaw)
    return (local.abs() - boxes.size / 2).amax(-1)


def surface_points(room):
    depth = torch.from_numpy(np.stack([room.frames.depth(index) for index in range(len(room.cameras))]))
    return image_rays(room.cameras).at(depth.reshape(-1, 1)).reshape(len(depth), -1, 3)


def test_a_room_depends_on_its_seed_and_index_alone(rooms):
    again = make_room(0, 3, **SMALL)
    assert again.id == "room_0_0003"
    assert torch.equal(again.boxes.corners(), rooms[3].boxes.corners())
    assert np.array_equal(again.frames.color(5), rooms[3].frames.color(5))
    for other in (rooms[4], make_room(1, 3, **SMALL)):
        assert not np.array_equal(again.frames.color(5), other.frames.color(5))


def test_image_size_changes_neither_layout_nor_cameras(rooms):
    large = make_room(0, 0, frames=24, width=320, height=240)
    assert torch.equal(large.stored_boxes.corners(), rooms[0].stored_boxes.corners())
    assert torch.equal(large.stored_cameras.world_from_camera, rooms[0].stored_cameras.world_from_camera)
    assert_close(large.cameras.resized(64, 48).intrinsics, rooms[0].cameras.intrinsics)


def test_frames_can_be_pickled_after_rendering(rooms):
    color = rooms[0].frames.color(2)
    assert (color.shape, color.dtype) == ((48, 64, 3), np.uint8)
    assert np.array_equal(pickle.loads(pickle.dumps(rooms[0].frames)).color(2), color)


def test_colour_and_depth_share_one_cast(rooms, monkeypatch):
    frames, cast, casts = rooms[0].frames, RayCaster.cast, []
    frames.color(0)
    monkeypatch.setattr(RayCaster, "cast", lambda *arguments: casts.append(1) or cast(*arguments))
    frames.color(1)
    frames.depth(1)
    assert len(casts) == 1


def test_rooms_hold_six_to_ten_pieces_and_every_class_is_common(rooms):
    assert all(6 <= len(room.boxes) <= 10 for room in rooms)
    assert list(CLASSES) == sorted(CLASSES)
    assert torch.cat([room.boxes.label for room in rooms]).bincount(minlength=len(CLASSES)).min() >= 6


def test_boxes_stand_on_the_floor_within_the_grid_and_never_meet(rooms):
    for boxes in (room.boxes for room in rooms):
        corners = boxes.corners()
        assert corners[..., :2].abs().max() < 3.1
        assert corners[:, :4, 2].abs().max() < 1e-6
        first, second = torch.triu_indices(len(boxes), len(boxes), 1)
        assert paired_iou(boxes[first], boxes[second]).max() < 1e-5


def test_furniture_stays_within_the_walls(rooms):
    for layout in (layout_of(room) for room in rooms):
        for piece in (piece for piece in layout.pieces if piece.label):
            assert (abs(piece.mesh.moved(piece.x, piece.y, yaw=piece.yaw).bounds[:, :2]) < layout.size[:2] / 2).all()


def test_boxes_are_tight_to_the_furniture(rooms):
    for room in rooms[:6]:
        turned = room.stored_cameras.world_from_camera[0] @ room.frames.cameras.world_from_camera[0].inverse()
        boxes, pieces = room.stored_boxes, [piece for piece in layout_of(room).pieces if piece.label]
        for piece, center, size, yaw in zip(pieces, boxes.center, boxes.size, boxes.yaw, strict=True):
            vertices = torch.from_numpy(piece.mesh.moved(piece.x, piece.y, yaw=piece.yaw).positions).flatten(0, 1)
            local = turn(vertices @ turned[:3, :3].T - center, -yaw)
            assert_close(torch.stack([-local.amin(0), local.amax(0)]), (size / 2).expand(2, 3))


@pytest.mark.parametrize("index", range(6))
def test_depth_lands_in_every_box_in_several_frames(rooms, index):
    points, boxes = surface_points(rooms[index]), rooms[index].boxes
    assert points[..., 2].min() == pytest.approx(0, abs=1e-3)
    on_furniture = (outside(points, boxes) < 1e-3) & (points[..., 2:] > 0.02)
    assert ((on_furniture.float().mean(1) > 0.005).sum(0) >= 3).all()


def test_depth_of_low_things_away_from_the_walls_lands_in_a_box(rooms):
    for room in rooms[:6]:
        points = surface_points(room).flatten(0, 1)
        # Clutter stands higher than this and rugs lie lower, which leaves labelled furniture alone.
        low = (points[:, 2] > 0.02) & (points[:, 2] < 0.35) & (points[:, :2].norm(dim=1) < 1.5)
        assert (outside(points[low], room.boxes).amin(1) < 1e-3).all()


def test_cameras_are_held_by_hand_in_free_space(rooms):
    for room in rooms:
        poses = room.cameras.world_from_camera
        assert ((poses[:, 2, 3] >= 1.1) & (poses[:, 2, 3] <= 1.6)).all()
        assert (poses[:, 2, 2] < 0).all(), "pitched down"
        assert (poses[:, 2, 1] < -0.8).all(), "upright"
        assert outside(room.cameras.positions, room.boxes).min() > 0.1
