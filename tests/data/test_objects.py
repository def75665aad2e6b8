from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist

from nerfdets_ns.data.objects import choose_views, load_shots, true_surface
from nerfdets_ns.formats.images import write_image
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Object, Shots
from tests.formats import spheres as s


@pytest.fixture
def ball(tmp_path):
    return s.only_object(s.write_100(tmp_path / "ball_001"))


def posed(count):
    poses = torch.tensor(np.array([s.pose(index) for index in range(count)]))
    return Object(
        "a", Shots(tuple(map(str, range(count))), Cameras(poses, torch.eye(3).expand(count, 3, 3), 8, 8), None)
    )


@pytest.mark.parametrize(("side", "size"), [(99, (24, 32)), (16, (12, 16)), (12, (9, 12))])
def test_images_are_on_black_and_depth_never_mixes_with_the_background(ball, side, size):
    views = load_shots(replace(ball, scale=2.0), ball.shots, [1], side)
    assert views.images.shape == (1, 3, *size) and (views.cameras.height, views.cameras.width) == size
    assert_allclose(views.images[0, 0], views.alpha[0] / 255 * s.RGB[0], atol=1)
    assert ((views.depth > 0) == (views.alpha == 255)).all()
    assert views.depth[views.depth > 0].min() > 2 * s.depth(1)[s.depth(1) > 0].min() - 0.01
    assert_allclose(views.cameras.positions.norm(), 8, atol=1e-5)


def test_only_what_is_asked_for_is_read(ball):
    ball.shots.frames.image_paths[0].unlink()
    ball.shots.frames.depth_paths[1].unlink()
    assert load_shots(ball, ball.shots, [1], 16, depth=False).depth is None


def test_a_frame_of_another_size_is_named(ball):
    write_image(ball.shots.frames.image_paths[1], np.zeros((8, 8, 4), np.uint8))
    with pytest.raises(DataError, match="r_1 is 8 x 8"):
        load_shots(ball, ball.shots, [1], 16)


def test_depth_maps_unproject_onto_the_surface(ball):
    points = true_surface(replace(ball, scale=0.1))
    assert_allclose(np.linalg.norm(points - s.CENTER, axis=1), s.RADIUS, atol=0.003)
    assert len(points) > 20 and pdist(points).min() > 0.099


@pytest.mark.parametrize(
    ("frames", "views", "inputs", "targets"),
    [(1, None, 1, 0), (3, None, 3, 0), (4, 9, 4, 0), (5, 1, 1, 2), (24, 4, 4, 5), (50, None, 3, 10), (100, 40, 40, 10)],
)
def test_inputs_are_never_targets(frames, views, inputs, targets):
    choice = choose_views(posed(frames), views)
    assert (len(choice.inputs), len(choice.targets)) == (inputs, targets)
    assert len({*choice.inputs, *choice.targets}) == inputs + targets


def test_with_few_frames_up_to_three_inputs_share_their_targets():
    obj = posed(24)
    one, three = choose_views(obj, 1), choose_views(obj, 3)
    order, positions = three.inputs + three.targets, obj.shots.stored_cameras.positions
    assert (one.inputs, one.targets) == ([0], three.targets)
    assert all(order[n] == cdist(positions, positions[order[:n]]).min(axis=1).argmax() for n in range(1, 8))


def test_with_many_frames_the_inputs_lie_around_camera_50():
    obj = posed(100)
    positions = obj.shots.stored_cameras.positions.numpy()
    near, inputs = cdist(positions[[50]], positions)[0].argsort()[:30], choose_views(obj, 3).inputs
    assert set(inputs) <= set(near)
    assert inputs[0] == near[cdist(positions[near].mean(0, keepdims=True), positions[near]).argmax()]


def test_the_challenge_chooses_its_own_views(tmp_path):
    obj = s.only_object(s.write_challenge(tmp_path))
    choice = choose_views(obj, None)
    assert (choice.inputs, choice.targets, choose_views(obj, 1).inputs) == ([0, 1], [0, 1, 2], [0])
    assert choice.target_shots is obj.test_shots
