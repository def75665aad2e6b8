import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.messages import DataError
from tests.formats import writers as w
from tests.formats.laws import HALF_PIXEL, assert_has_frames, assert_is_the_room, only_room, says, splits_of

A, B, C = "scene0000_00", "scene0001_00", "scene0002_00"


@pytest.mark.parametrize(("color_codec", "depth_codec"), [(0, 0), (1, 1), (2, 0)])
def test_every_codec_gives_the_same_room(tmp_path, color_codec, depth_codec):
    assert_is_the_room(only_room(w.write_raw(tmp_path, color_codec=color_codec, depth_codec=depth_codec)))


def test_proprietary_depth_is_left_out_and_the_colour_kept(tmp_path):
    room = only_room(w.write_raw(tmp_path, depth_codec=2))
    assert_has_frames(room)
    assert not room.frames.has_depth and room.frames.depth(0) is None and says(room, "depth")


def test_frames_where_tracking_was_lost_are_dropped(tmp_path):
    poses = w.SCAN_POSES.copy()
    poses[0], poses[3], poses[4] = -np.inf, np.nan, 0
    room = only_room(w.write_raw(tmp_path, poses=poses))
    assert_has_frames(room, [1, 2, *range(5, 12)])
    assert says(room, "3 of the 12") and room.frames.names[:3] == ["1", "2", "5"]
    with pytest.raises(DataError, match="none of the 12 frames"):
        only_room(w.write_raw(tmp_path, poses=np.full_like(poses, -np.inf)))


@pytest.mark.parametrize(("extra", "zeros"), [(0, 0), (50, 0), (200, 0), (0, 9999)])
def test_a_cut_recording_gives_its_whole_frames(tmp_path, extra, zeros):
    five_frames = len(w.sens_bytes(w.SCAN_POSES[:5])) - 8
    w.put(w.write_raw(tmp_path) / f"{A}.sens", w.sens_bytes()[: five_frames + extra] + bytes(zeros))
    room = only_room(tmp_path)
    assert_has_frames(room, range(5))
    assert says(room, "5 of 12")


def test_an_export_may_hold_png_colour(tmp_path):
    assert_is_the_room(only_room(w.write_export(tmp_path, suffix=".png")))


def test_an_export_uses_the_frames_that_are_complete(tmp_path):
    folder = w.write_export(tmp_path)
    for name in ("color/1.jpg", "pose/2.txt", "depth/3.png"):
        (folder / name).unlink()
    w.put(folder / "pose/4.txt", "")
    room = only_room(folder)
    assert_has_frames(room, [0, 3, *range(5, 12)])
    assert room.frames.depth(1) is None and room.frames.has_depth
    assert says(room, "no image") and says(room, "2.jpg, 4.jpg") and says(room, "no depth", "3.jpg")
    shutil.rmtree(folder / "depth")
    assert not only_room(folder).frames.has_depth


def test_an_export_finds_its_labels_among_the_raw_scans(tmp_path):
    scan, export = w.write_export(tmp_path), tmp_path / "exported" / A
    for part in ("color", "depth", "pose", "intrinsic"):
        shutil.move(scan / part, export / part)
    assert_is_the_room(only_room(export.parent))


def test_a_resized_export_gets_matching_intrinsics_exactly_once(tmp_path):
    folder = w.write_export(tmp_path, size=(16, 6))
    expected = np.diag([1 / 2, 1 / 4, 1]) @ (w.INTRINSICS + HALF_PIXEL)
    assert_allclose(only_room(folder).stored_cameras.intrinsics[0], expected)
    w.put(folder / "intrinsic/intrinsic_color.txt", w.padded(expected - HALF_PIXEL))
    assert_allclose(only_room(folder).stored_cameras.intrinsics[0], expected)


def test_a_resized_export_of_unknown_first_size_is_refused(tmp_path):
    (w.write_export(tmp_path, size=(16, 12)) / f"{A}.txt").unlink()
    with pytest.raises(DataError, match="resized"):
        only_room(tmp_path)


def test_a_slightly_resized_export_of_unknown_first_size_is_reported(tmp_path):
    (w.write_export(tmp_path, size=(28, 21)) / f"{A}.txt").unlink()
    assert says(only_room(tmp_path), "28 x 21", "resized", f"{A}.txt")


def test_a_scan_without_alignment_is_placed_by_its_cameras_and_keeps_its_world(tmp_path):
    poses = w.rigid([0, 0, 0], [7, 5, 0]) @ w.POSES
    w.put(tmp_path / f"scans_test/{B}/{B}.sens", w.sens_bytes(poses))
    room = only_room(tmp_path)
    assert_allclose(room.stored_cameras.world_from_camera, poses, atol=1e-5)
    assert room.cameras.positions[:, :2].abs().max() < 1 and not room.fixed_grid and says(room, "no axis alignment")


def test_boxes_without_alignment_stay_on_the_scans_axes(tmp_path):
    w.put(w.write_raw(tmp_path) / f"{A}.txt", "colorWidth = 32")
    room = only_room(tmp_path)
    assert room.boxes.yaw.tolist() == [0, 0] and room.cameras.positions[:, :2].abs().max() < 1


@pytest.mark.parametrize("file", [".txt", "_vh_clean_2.ply", ".segs.json", ".aggregation.json", ".tsv"])
def test_a_scan_that_lacks_a_label_file_is_unlabelled_and_says_which(tmp_path, file):
    w.write_raw(tmp_path)
    next(tmp_path.rglob(f"*{file}")).unlink()
    dataset = open_scenes(tmp_path)
    assert not dataset.entries[0].labelled and dataset.entries[0].open().stored_boxes is None
    assert says(dataset, file, "no labels", A)


def test_a_scan_without_frames_is_named_but_not_listed(tmp_path):
    (w.write_raw(tmp_path, A) / f"{A}.sens").unlink()
    with pytest.raises(DataError, match=rf"\.sens are left out: {A}"):
        open_scenes(tmp_path)
    w.write_raw(tmp_path, B)
    assert list(splits_of(tmp_path)) == [B] and says(open_scenes(tmp_path), ".sens", A)


def test_a_segment_goes_to_the_last_object_that_names_it(tmp_path):
    path = w.write_raw(tmp_path) / f"{A}.aggregation.json"
    earlier = [{"segments": [70, 50], "label": "chair"}, {"segments": [999], "label": "chair"}]
    w.edit_json(path, lambda content: content.update(segGroups=earlier + content["segGroups"]))
    assert_is_the_room(only_room(tmp_path))


@pytest.mark.parametrize("groups", [[], [{"segments": [70], "label": "gizmo"}]])
def test_a_scan_may_have_no_boxes(tmp_path, groups):
    w.put(w.write_raw(tmp_path) / f"{A}.aggregation.json", {"segGroups": groups})
    room = only_room(tmp_path)
    assert len(room.stored_boxes) == 0 and says(room, "gizmo") == bool(groups)


def test_a_mesh_that_its_segments_do_not_fit_is_refused(tmp_path):
    w.edit_json(next(w.write_raw(tmp_path).glob("*.segs.json")), lambda content: content["segIndices"].pop())
    with pytest.raises(DataError, match="31 vertices"):
        only_room(tmp_path)


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
def test_the_label_table_survives_a_spreadsheet(tmp_path, separator):
    w.write_raw(tmp_path)
    table = '\nNYU40ID|"Raw_Category"\n6.0| Couch\n|\n5|chair\n|wall\n'
    w.put(tmp_path / "scannetv2-labels.combined.tsv", table.replace("|", separator))
    assert_is_the_room(only_room(tmp_path))


def test_without_lists_there_is_no_official_split_and_the_remedy_is_given(tmp_path):
    w.write_raw(tmp_path, A)
    w.put(tmp_path / f"scans_test/{B}/{B}.sens", w.sens_bytes())
    dataset = open_scenes(tmp_path)
    assert splits_of(tmp_path) == {A: None, B: "test"}
    assert says(dataset, "scannetv2_train.txt", str(tmp_path), "paper") and len(dataset.problems) == 1
    assert_allclose(dataset.entries[1].open().stored_cameras.world_from_camera, w.SCAN_POSES, atol=1e-6)


@pytest.mark.parametrize("place", [".", "meta_data", "Tasks/Benchmark"])
def test_an_unlisted_scene_is_neither_trained_nor_validated_on(tmp_path, place):
    folders = [w.write_raw(tmp_path, name) for name in (A, B, C)]
    w.write_split_lists(tmp_path / place, train=[A, B, "scene0500_00"], val=["# Mine", "", f" {B.upper()} "])
    dataset = open_scenes(tmp_path)
    assert dataset.splits == {A: "train", B: "val", C: "test"}
    assert says(dataset, "1 of the 3", "scannetv2_train.txt", "scene0500_00")
    assert says(dataset, "no split list", C) and says(dataset, "both", B)
    assert splits_of(folders[1]) == {B: "val"} and not says(open_scenes(folders[1]), "missing")
