from dataclasses import replace

import pytest
from numpy.testing import assert_allclose

from nerfdets_ns.formats.captures import write_capture
from nerfdets_ns.formats.frames import FileFrames
from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.messages import DataError
from tests.formats import writers as w
from tests.formats.laws import assert_has_frames, assert_is_the_room, only_room, says


@pytest.mark.parametrize("write", [w.write_raw, w.write_transforms, lambda root: w.write_video(root, turns=3)])
def test_any_room_reads_back_as_it_was_written(tmp_path, write):
    room = only_room(write(tmp_path / "source"))
    write_capture(tmp_path / "copy", room)
    copy = only_room(tmp_path / "copy")
    assert_is_the_room(copy)
    assert_allclose(copy.stored_boxes.yaw, room.stored_boxes.yaw)
    write_capture(tmp_path / "copy", replace(room, stored_boxes=None))
    assert only_room(tmp_path / "copy").stored_boxes is None


def test_an_interrupted_write_leaves_no_capture(tmp_path):
    room = only_room(w.write_transforms(tmp_path))
    write_capture(tmp_path / "copy", room)
    room.frames.color_paths[5].unlink()
    with pytest.raises(DataError):
        write_capture(tmp_path / "copy", room)
    assert says(open_scenes(tmp_path), "transforms.json", "left out", "copy")


def test_all_rooms_share_the_sorted_union_of_classes(tmp_path):
    w.write_transforms(tmp_path, "a")
    bed = {"label": "bed", "center": [0, 0, 0], "size": [1, 1, 1]}
    w.put(w.write_transforms(tmp_path, "b") / "boxes.json", {"boxes": [bed, bed | {"label": "SOFA "}]})
    w.put(w.write_transforms(tmp_path, "c") / "boxes.json", "{")
    dataset = open_scenes(tmp_path)
    assert dataset.classes == ("bed", "chair", "sofa") and dataset.oriented
    assert_is_the_room(dataset.entries[0].open())
    with pytest.raises(DataError, match=r"boxes\.json"):
        dataset.entries[2].open()


def test_a_frames_own_intrinsics_outrank_the_shared_ones(tmp_path):
    w.edit_json(w.write_transforms(tmp_path) / "transforms.json", lambda content: content["frames"][1].update(fl_x=99))
    assert only_room(tmp_path).stored_cameras.intrinsics[:3, 0, 0].tolist() == [20, 99, 20]


def test_frames_whose_images_are_absent_are_dropped(tmp_path):
    folder = w.write_transforms(tmp_path)
    (folder / "images/0.png").unlink()
    w.edit_json(folder / "transforms.json", lambda content: content["frames"][1].update(file_path="images\\1.png"))
    room = only_room(folder / "transforms.json")
    assert_has_frames(room, range(1, 12))
    assert says(room, "0.png")


def test_frame_names_are_distinct(tmp_path):
    assert len(set(FileFrames([tmp_path / "left/0.jpg", tmp_path / "right/0.jpg"], [None, None]).names)) == 2


@pytest.mark.parametrize(
    ("shared", "own", "message"),
    [
        ({}, {"distortion_params": [0.1] * 12}, "distortion_params"),
        ({"camera_model": "EQUIRECTANGULAR"}, {}, "EQUIRECTANGULAR"),
        ({"w": 64}, {}, "the image is 32 x 24"),
        ({"metres_per_unit": 0}, {}, "metres_per_unit"),
        ({"up": [0, 0, 0]}, {}, "`up`"),
        ({"fl_y": None}, {}, "fl_y"),
        ({"fl_y": 0}, {}, "focal"),
        ({"frames": []}, {}, "no frame"),
        ({}, {"transform_matrix": [[1, 0, 0, 0]]}, "transform_matrix"),
    ],
)
def test_a_capture_that_would_be_misread_is_refused(tmp_path, shared, own, message):
    path = w.write_transforms(tmp_path) / "transforms.json"
    w.edit_json(path, lambda content: (content["frames"][2].update(own), content.update(shared)))
    with pytest.raises(DataError, match=message):
        only_room(tmp_path)
