import io

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import KDTree

from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.viz.glb import EDGE_METRES, glb_bytes

CLASSES = ("chair", "椅子")
BOXES = Boxes.of([(1, 2, 0.5), (-1, 0, 1), (3, 3, 1)], [(1, 0.5, 1), (2, 1, 2), (1, 1, 1)], [0, 0, 1], [0.5, 0, -2])


def load(data):
    return trimesh.load_scene(io.BytesIO(data), file_type="glb", process=False)


def z_up_vertices(scene, node):
    transform, name = scene.graph[node]
    x, up, backwards = trimesh.transform_points(scene.geometry[name].vertices, transform).T
    return np.stack([x, -backwards, up], axis=1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_each_box_comes_back_as_a_named_frame_with_y_up(dtype):
    scene = load(glb_bytes(BOXES.to(dtype), CLASSES))
    for node, corners, size in zip(("chair_0", "chair_1", "椅子_2"), BOXES.corners(), BOXES.size, strict=True):
        assert KDTree(corners).query(z_up_vertices(scene, node))[0].max() < EDGE_METRES
        bars = 4 * (size + EDGE_METRES).sum().item() * EDGE_METRES**2
        assert scene.geometry[node].volume == pytest.approx(bars, rel=1e-3)


def test_points_come_back_with_their_colours():
    points = torch.tensor([[1.0, 2, 3], [4, 5, 6], [torch.nan, 0, 0]])
    colors = 255 * torch.eye(3, dtype=torch.uint8)
    scene = load(glb_bytes(BOXES[:0], CLASSES, points=points, colors=colors))
    assert np.allclose(z_up_vertices(scene, "points"), points[:2])
    assert np.array_equal(scene.geometry["points"].colors[:, :3], colors[:2])


def test_points_need_no_colours():
    assert len(load(glb_bytes(BOXES, CLASSES, points=torch.eye(3))).geometry["points"].vertices) == 3


def test_an_empty_room_is_a_valid_file():
    assert not load(glb_bytes(BOXES[:0], CLASSES, points=torch.zeros(0, 3))).geometry
