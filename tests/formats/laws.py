"""What holds for the room of writers.py, whichever layout it was read from."""

import numpy as np
from numpy.testing import assert_allclose

from nerfdets_ns.formats.layouts import open_scenes
from tests.formats.writers import CENTERS, FRAMES, INTRINSICS, LABELS, POSES, SIZES

HALF_PIXEL = np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])


def only_room(path):
    (entry,) = open_scenes(path).entries
    return entry.open()


def splits_of(path):
    return {entry.id: entry.split for entry in open_scenes(path).entries}


def says(subject, *phrases):
    """Whether one of the problems of a room or data set holds all the phrases."""
    return any(all(phrase in problem for phrase in phrases) for problem in subject.problems)


def assert_has_frames(room, frames=range(FRAMES)):
    """These frames and no others, each with its own pose."""
    assert_allclose(room.stored_cameras.turned(room.quarter_turns).world_from_camera, POSES[list(frames)], atol=1e-5)
    assert [round(room.frames.color(index)[0, 0, 0] / 20) for index in range(len(room.frames.names))] == list(frames)


def assert_is_the_room(room):
    assert_has_frames(room)
    assert_allclose(room.cameras.intrinsics[-1], INTRINSICS + HALF_PIXEL, atol=1e-5)
    assert_allclose(room.frames.color(1)[0, 0], (20, 100, 250), atol=3)
    assert room.frames.has_depth
    assert_allclose(room.frames.depth(11), 1.011, rtol=1e-6)
    assert [room.classes[label] for label in room.stored_boxes.label] == LABELS
    assert_allclose(room.stored_boxes.center, CENTERS, atol=1e-5)
    assert_allclose(room.stored_boxes.size, SIZES, atol=1e-5)
