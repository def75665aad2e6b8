"""Each layout against the answers of its own reference tools."""

import json
import shutil

import pytest
from numpy.testing import assert_allclose

from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.jobs.check import check
from tests.formats.laws import HALF_PIXEL


def assert_same_boxes(found, expected):
    assert [box["label"] for box in found] == [box["label"] for box in expected]
    for key in ("center", "size", "yaw"):
        assert_allclose([box[key] for box in found], [box.get(key, 0) for box in expected], atol=1e-5)


@pytest.mark.parametrize(
    "layout", ["raw", "sensreader", "mmdetection3d", "mmdetection3d-v1-infos", "mmdetection3d-nerfdet-infos"]
)
def test_scannet_gives_the_expected_scenes(test_data, tmp_path, layout):
    sample = test_data / "scannet-sample"
    root, expected = sample / layout, json.loads((sample / "expected.json").read_text())
    if layout.endswith("infos"):
        (tmp_path / "posed_images").symlink_to(sample / "mmdetection3d/posed_images")
        for file in root.iterdir():
            shutil.copyfile(file, tmp_path / file.name)
        root = tmp_path
    report = check(root)
    assert not report["problems"] and len(report["scenes"]) == (1 if layout == "sensreader" else 2)
    for scene, entry in zip(report["scenes"], open_scenes(root).entries, strict=True):
        truth = expected[scene["id"]]
        assert [int(name) for name in entry.open().frames.names] == truth["frame_indices"]
        assert (scene["split"], scene["image_size"]) == (truth["split"], truth["image_size"])
        assert scene["frames"] == truth["usable_frames"] and len(scene["problems"]) == 1
        assert scene["has_depth"] == (layout in ("raw", "sensreader"))
        for key in ("intrinsics", "world_from_camera"):
            assert_allclose(scene[key], truth[key], atol=1e-5)
        assert_same_boxes(scene["boxes"], truth["boxes"])


def test_arkitscenes_gives_the_expected_videos(test_data):
    sample = test_data / "arkitscenes-sample"
    report, expected = check(sample), json.loads((sample / "expected.json").read_text())
    assert [scene["id"] for scene in report["scenes"]] == list(expected)
    for scene, entry in zip(report["scenes"], open_scenes(sample).entries, strict=True):
        truth, room = expected[scene["id"]], entry.open()
        assert scene["split"] == {"Training": "train", "Validation": "val"}[truth["split"]]
        assert (scene["frames"], scene["image_size"]) == (truth["usable_frames"], truth["image_size"])
        assert room.quarter_turns == 0 and not scene["problems"]
        assert_same_boxes(scene["boxes"], truth["boxes"])
        for name, camera in truth["frames"].items():
            index = room.frames.names.index(name.removesuffix(".png"))
            assert_allclose(scene["world_from_camera"][index], camera["world_from_camera"], atol=1e-5)
            assert_allclose(room.stored_cameras.intrinsics[index], camera["intrinsics"] + HALF_PIXEL, atol=1e-5)
        # The cameras alone put the furniture on the floor, and the middle of the room among it.
        assert abs(room.boxes.corners()[..., 2].min()) < 0.35
        assert (room.boxes.center[:, :2].amin(0) < -0.5).all() and (room.boxes.center[:, :2].amax(0) > 0.4).all()
