from dataclasses import replace

import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from nerfdets_ns.geometry.boxes import Boxes, moved, paired_iou
from nerfdets_ns.geometry.cameras import project
from nerfdets_ns.geometry.similarity import levelling, similarity
from tests.samples import ring_of_cameras

BOXES = Boxes.of([[0, 1, 0.5], [1, 0, 0]], [[1, 2, 3], [0.5, 0.2, 1]], [0, 1], [0.3, -2])
ANGLES = st.tuples(*[st.sampled_from([0, 90, 180]) | st.integers(-180, 180)] * 3)
ROTATIONS = ANGLES.map(lambda angles: torch.from_numpy(Rotation.from_euler("xyz", angles, degrees=True).as_matrix()))
CHANGES = st.builds(similarity, ROTATIONS, st.tuples(*[st.floats(-1e3, 1e3)] * 3), st.floats(0.01, 1000))


@given(ROTATIONS)
def test_levelling_is_a_rotation_that_takes_up_to_z(rotation):
    level = levelling(tuple(rotation[2].tolist()))[:3, :3]
    assert_close(level @ rotation[2], level.new_tensor([0, 0, 1]))
    assert_close(level @ level.T, torch.eye(3).double())
    assert level.det() > 0


@given(CHANGES)
def test_boxes_and_cameras_move_with_the_world(change):
    corners, cameras = BOXES.corners().flatten(0, 1), ring_of_cameras(3).to(torch.float64)
    assert_close(BOXES.moved(change).corners().flatten(0, 1), moved(corners, change))
    assert_close(BOXES.moved(change)[1:].moved(change.inverse()).upright().corners(), BOXES[1:].corners())
    depth = project(moved(corners, change), cameras.moved(change))[1]
    assert_close(depth / change[:3, :3].det() ** (1 / 3), project(corners, cameras)[1], atol=1e-5, rtol=0)


@given(st.sampled_from([(1, 2, 0), (2, 0, 1)]))
def test_a_box_stands_up_whichever_of_its_axes_is_up(order):
    tilt = BOXES.rotation[:, :, order]
    relisted = replace(BOXES, size=BOXES.size[:, order], yaw=0 * BOXES.yaw).tilted(tilt)
    assert_close(paired_iou(relisted.upright(), BOXES), torch.ones(2).double())
