import math

import numpy as np
from torch.testing import assert_close

from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.geometry.walls import wall_heading
from nerfdets_ns.synthetic.rooms import make_room
from tests.samples import ring_of_cameras


def degrees_off_the_axes(boxes):
    return abs(math.degrees(((boxes.yaw + math.pi / 4) % (math.pi / 2) - math.pi / 4).median()))


def test_rooms_are_turned_onto_the_axes_and_back():
    errors = []
    for room in (make_room(3, index, frames=24, width=160, height=120) for index in range(8)):
        # The renderer's own cameras are in a frame whose walls lie exactly on the axes.
        turn = room.cameras.world_from_camera[0, :3, :3] @ room.frames.cameras.world_from_camera[0, :3, :3].T.float()
        errors.append(math.degrees(turn[0].abs().max().clamp(max=1).acos()))
        assert_close(room.to_data_frame(room.boxes).corners(), room.stored_boxes.corners(), atol=1e-5, rtol=0)
    # In one of these rooms, a table at an angle fills most frames and outvotes the walls.
    assert np.median(errors) < 2 and sorted(errors)[-2] < 6


def test_real_rooms_are_turned_onto_the_axes(test_data):
    for entry in open_scenes(test_data / "arkitscenes-sample").entries:
        assert degrees_off_the_axes(entry.open().boxes) < 2


def test_blank_images_turn_nothing():
    assert wall_heading([np.zeros((32, 48, 3), np.uint8)] * 2, ring_of_cameras(2)) == 0
