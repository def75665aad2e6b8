import math

import numpy as np
import pytest
import torch

from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.geometry.walls import wall_heading
from nerfdets_ns.synthetic.rooms import make_room
from tests.samples import ring_of_cameras


def degrees_off_the_axes(boxes):
    return abs(math.degrees(((boxes.yaw + math.pi / 4) % (math.pi / 2) - math.pi / 4).median()))


@pytest.mark.parametrize("index", range(8))
def test_a_room_is_turned_onto_the_axes_and_back(index):
    room = make_room(3, index, frames=12, width=160, height=120)
    # The renderer's own cameras are in a frame whose walls lie exactly on the axes.
    turn = room.cameras.world_from_camera[0, :3, :3] @ room.frames.cameras.world_from_camera[0, :3, :3].T.float()
    assert turn[0].abs().max() > math.cos(math.radians(6))
    torch.testing.assert_close(room.to_data_frame(room.boxes).corners(), room.stored_boxes.corners(), atol=1e-5, rtol=0)


def test_real_rooms_are_turned_onto_the_axes(test_data):
    for entry in open_scenes(test_data / "arkitscenes-sample").entries:
        assert degrees_off_the_axes(entry.open().boxes) < 2


def test_blank_images_turn_nothing():
    assert wall_heading([np.zeros((32, 48, 3), np.uint8)] * 2, ring_of_cameras(2)) == 0
