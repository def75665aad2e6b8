"""A capture gives the same room whatever the frame and units of its world."""

import json
import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from nerfdets_ns.data.frames import ImageSize, load_views
from nerfdets_ns.formats.boxes import read_room_boxes, write_room_boxes
from nerfdets_ns.formats.capture_frames import CaptureFrames
from nerfdets_ns.formats.captures import write_capture
from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.formats.up import parse_up, up_sentence, up_text
from nerfdets_ns.geometry.placement import estimate_origin
from nerfdets_ns.geometry.similarity import similarity
from nerfdets_ns.jobs.check import check
from nerfdets_ns.jobs.score import score
from nerfdets_ns.messages import DataError
from nerfdets_ns.synthetic.rooms import make_room
from nerfdets_ns.viz.glb import glb_bytes
from tests.formats import writers as w
from tests.formats.laws import only_room, says

Y_UP, TILTED = (-90, 0, 0), (130, -35, 70)


class TurnedFrames:
    has_depth = False

    def __init__(self, frames, turns):
        self.frames, self.turns, self.names = frames, turns, frames.names

    def color(self, index):
        return np.rot90(self.frames.color(index), -self.turns).copy()

    def depth(self, index):
        return None


def in_another_world(folder, room, degrees=(0, 0, 0), shift=0.0, scale=1.0, turns=0):
    """The room as a capture that gives neither up nor scale, and its true up."""
    rotation = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    change = similarity(torch.from_numpy(rotation), (shift, -shift, shift), scale)
    cameras, boxes = room.stored_cameras.turned(turns).moved(change), room.stored_boxes.moved(change)
    frames = TurnedFrames(room.frames, turns)
    write_capture(folder, replace(room, frames=frames, stored_cameras=cameras, stored_boxes=boxes))
    w.edit_json(folder / "transforms.json", lambda content: (content.pop("up"), content.pop("metres_per_unit")))
    return only_room(folder), rotation[:, 2]


def degrees_between(first, second):
    return math.degrees(math.acos(min(1, np.dot(first, second))))


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worlds") / "room"
    write_capture(folder, make_room(3, 0, frames=16, width=160, height=120))
    return only_room(folder)


@pytest.mark.parametrize(
    ("world", "exact"),
    [
        ({"shift": 1e5, "degrees": (0, 0, 50)}, True),
        ({"scale": 1000, "turns": 1}, True),
        ({"turns": 2}, True),
        ({"degrees": Y_UP}, True),
        ({"degrees": (90, 0, 0), "turns": 3}, True),
        ({"degrees": (180, 0, 0)}, True),
        ({"degrees": (8, 0, 0)}, False),
        ({"degrees": TILTED, "scale": 0.1, "shift": 20}, False),
        ({"degrees": (20, 75, -160), "scale": 7, "turns": 2}, False),
    ],
)
def test_the_room_is_the_same_in_any_world(tmp_path, room, world, exact):
    other, up = in_another_world(tmp_path, room, **world)
    assert other.up == tuple(up.round()) if exact else degrees_between(other.up, up) < 1
    assert not other.scale_is_known and not other.problems
    other, room = other.placed(metres_per_unit=1 / world.get("scale", 1)), room.placed()
    assert other.scale_is_known
    assert_close(other.cameras.world_from_camera, room.cameras.world_from_camera, atol=0.06, rtol=0)
    assert_close(other.boxes.corners(), room.boxes.corners(), atol=0.08, rtol=0)


def test_up_is_found_in_real_videos(tmp_path, test_data):
    for turns, entry in enumerate(open_scenes(test_data / "arkitscenes-sample").entries):
        tilted, up = in_another_world(tmp_path / entry.id, entry.open(), TILTED, 1e5, 7, turns)
        assert degrees_between(tilted.up, up) < 1


def test_a_plain_capture_opens_without_a_look_at_its_frames(tmp_path, room, monkeypatch):
    in_another_world(tmp_path, room)
    monkeypatch.delattr(CaptureFrames, "_fit")
    plain = pickle.loads(pickle.dumps(only_room(tmp_path)))
    assert (plain.up, plain.origin, plain.points) == ((0, 0, 1), estimate_origin(room.stored_cameras), None)


@pytest.mark.parametrize("count", [1, 2, 12])
@pytest.mark.parametrize("pitch", [-30, 0, 20])
def test_z_stays_up_when_blank_photos_all_face_one_way(tmp_path, count, pitch):
    def face_one_way(content):
        del content["frames"][count:]
        for index, frame in enumerate(content["frames"]):
            frame["transform_matrix"] = w.rigid([90 + pitch, 0, 0], [index, 0, 1]).tolist()

    w.edit_json(w.write_transforms(tmp_path) / "transforms.json", face_one_way)
    assert only_room(tmp_path).up == (0, 0, 1)


@pytest.mark.parametrize(("degrees", "scale"), [(Y_UP, 1000), (TILTED, 1e-4), ((0, 0, 20), 7)])
def test_results_go_back_to_the_datas_frame(tmp_path, room, degrees, scale):
    other, up = in_another_world(tmp_path / "data/room", room, degrees, 3 * scale, scale)
    other, path = other.placed(up=up, metres_per_unit=1 / scale), tmp_path / "found/room/boxes.json"
    write_room_boxes(path, other, other.boxes, other.classes, scores=True)
    box = json.loads(path.read_text())["boxes"][0]
    assert ("yaw" in box, "rotation" in box) == (degrees[0] == 0, degrees[0] != 0)
    assert_allclose(box["center"], other.stored_boxes.center[0], atol=1e-5 * scale)
    assert_close(read_room_boxes(path, other)[0].corners(), other.boxes.corners())
    assert score(tmp_path / "data", tmp_path / "found")["mAP_0.70"] == 1

    # Raised by 0.4 of its height, each box has an IoU of 0.6 / 1.4.
    raised = replace(other.boxes, center=other.boxes.center + other.boxes.size * torch.tensor([0, 0, 0.4]))
    write_room_boxes(tmp_path / "raised/room/boxes.json", other, raised, other.classes, scores=True)
    for truth in ("data", "found"):
        scores = score(tmp_path / truth, tmp_path / "raised")
        assert (scores["mAP_0.25"], scores["mAP_0.50"]) == (1, 0)

    glb = glb_bytes(other.to_data_frame(other.boxes[:1]), other.classes, up=other.up, metres_per_unit=1 / scale)
    scene = trimesh.load_scene(w.put(tmp_path / "scene.glb", glb), process=False)
    assert_allclose(next(iter(scene.geometry.values())).vertices.mean(0), box["center"], atol=1e-4 * scale)
    assert scene.extents[1] / scale == pytest.approx(other.boxes.size[0, 2].item() + 0.015, abs=1e-3)


def test_a_placed_room_is_written_with_its_up_scale_and_depth(tmp_path, room):
    placed = room.placed(up=(0, 0.1, 1), metres_per_unit=2)
    write_capture(tmp_path, placed)
    copy = only_room(tmp_path)
    assert (copy.up, copy.metres_per_unit, copy.scale_is_known) == (pytest.approx(placed.up), 2, True)
    assert_close(*(load_views(each, [0], ImageSize()).depth / by for each, by in ((copy, 2), (room, 1))))


def test_a_wrong_up_is_told_by_leaning_boxes(tmp_path):
    w.edit_json(w.write_transforms(tmp_path) / "transforms.json", lambda content: content.update(up=[0, 1, 1]))
    assert says(only_room(tmp_path), "2 of the 2 boxes lean", "0.000,0.707,0.707")


def test_poses_in_millimetres_are_told_by_their_depth(tmp_path):
    def in_millimetres(content):
        for frame in content["frames"]:
            frame["transform_matrix"] = (np.diag([1000, 1000, 1000, 1]) @ frame["transform_matrix"]).tolist()

    w.edit_json(w.write_transforms(tmp_path) / "transforms.json", in_millimetres)
    (scene,) = check(tmp_path)["scenes"]
    assert (scene["frames"], scene["up"], scene["metres_per_unit"]) == (w.FRAMES, [0, 0, 1], None)
    assert "Depth is about 1 units" in scene["problems"][0]


@pytest.mark.parametrize("change", [{"up": (0, 0, 0)}, {"metres_per_unit": 0}, {"metres_per_unit": math.nan}])
def test_a_senseless_placement_is_refused(room, change):
    with pytest.raises(DataError, match="Give"):
        room.placed(**change)


@pytest.mark.parametrize(
    ("text", "up"), [("z", (0, 0, 1)), ("+y", (0, 1, 0)), (" -Y", (0, -1, 0)), ("0,3,4", (0, 0.6, 0.8))]
)
def test_up_is_an_axis_or_three_numbers(text, up):
    assert parse_up(text) == parse_up(up_text(up)) == up
    assert up_sentence(up) is None if text == "z" else up_text(up) in up_sentence(up)


@given(st.text("xyzZ+-01,. naif", max_size=8) | st.sampled_from(["0,0,0", "nan,0,1", "inf 0 0", "1,2"]))
def test_any_other_up_is_refused(text):
    try:
        assert math.hypot(*parse_up(text)) == pytest.approx(1)
    except DataError as error:
        assert str(error).startswith("--up is")
