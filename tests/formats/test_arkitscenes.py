import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.messages import DataError
from tests.formats import writers as w
from tests.formats.laws import HALF_PIXEL, assert_has_frames, assert_is_the_room, only_room, says, splits_of


def file_of(folder, part, frame):
    return next(folder.glob(f"*/{part}/*_{w.frame_time(frame):.3f}.*"))


@pytest.mark.parametrize("turns", range(4))
def test_a_sideways_video_gives_the_upright_room(tmp_path, turns):
    room = only_room(w.write_video(tmp_path, turns=turns))
    assert room.quarter_turns == turns
    assert_is_the_room(room)
    assert_allclose(room.stored_boxes.yaw, w.YAWS)
    assert np.rot90(room.frames.color(0), -turns).shape == (room.cameras.height, room.cameras.width, 3)


def test_frames_that_face_the_floor_are_outvoted(tmp_path):
    poses = w.POSES.copy()
    poses[:5] = w.rigid([-185, 0, 0], [0, 0, 1.4])
    assert only_room(w.write_video(tmp_path, turns=1, poses=poses)).quarter_turns == 1


def test_the_origin_follows_the_cameras_and_ignores_the_labels(tmp_path):
    origin = only_room(w.write_video(tmp_path)).origin
    assert_allclose(origin, [0.55, 0.5, 0.1], atol=0.05)
    folder = w.write_video(tmp_path, poses=w.rigid([0, 0, 0], [5, -7, 2]) @ w.POSES)
    next(folder.glob("*.json")).unlink()
    assert_allclose(only_room(folder).origin, np.add(origin, [5, -7, 2]))
    assert not open_scenes(folder).entries[0].labelled and says(open_scenes(folder), "annotation", "no labels")


def test_of_the_raw_download_only_the_images_with_a_pose_are_used(tmp_path):
    folder = w.write_video(tmp_path, fold="raw/Validation", nested=False)
    for frame in range(w.FRAMES):
        for step in range(1, 6):
            stem = f"{folder.name}_{w.frame_time(frame) + step / 60:.3f}"
            w.put(folder / f"lowres_wide/{stem}.png", w.color(0))
            w.put(folder / f"lowres_depth/{stem}.png", w.depth(0))
    assert_is_the_room(only_room(tmp_path))
    assert splits_of(tmp_path) == {folder.name: "val"}


def test_a_pincam_may_be_named_a_millisecond_off(tmp_path):
    path = file_of(w.write_video(tmp_path), "lowres_wide_intrinsics", 5)
    path.rename(path.with_name("41000001_99.999.pincam"))
    assert_is_the_room(only_room(tmp_path))


def test_resized_images_get_matching_intrinsics_unless_their_shape_changed(tmp_path):
    images = list(w.write_video(tmp_path).glob("*/lowres_wide/*"))
    for path in images:
        w.put(path, w.color(0, (16, 12)))
    room = only_room(tmp_path)
    assert_allclose(room.stored_cameras.intrinsics[0], np.diag([0.5, 0.5, 1]) @ (w.INTRINSICS + HALF_PIXEL))
    assert says(room, "resized from 32 x 24")
    for path in images:
        w.put(path, w.color(0, (24, 32)))
    with pytest.raises(DataError, match=r"41000001.*another shape than 24 x 32"):
        only_room(tmp_path)


def test_a_partial_video_gives_its_complete_frames(tmp_path):
    folder = w.write_video(tmp_path)
    w.put(file_of(folder, "lowres_wide_intrinsics", 0), "")
    file_of(folder, "lowres_wide_intrinsics", 1).unlink()
    file_of(folder, "lowres_depth", 2).unlink()
    trajectory = next(folder.rglob("*.traj"))
    w.put(trajectory, trajectory.read_text()[:-60])
    room = only_room(folder)
    assert_has_frames(room, range(2, 11))
    assert room.frames.depth(0) is None and room.frames.depth(1) is not None
    assert says(room, "2 of", ".pincam") and says(room, "no depth") and says(room, ".traj", "12")
    shutil.rmtree(next(folder.rglob("lowres_depth")))
    assert not only_room(folder).frames.has_depth


def test_videos_without_a_trajectory_or_still_packed_are_named_but_not_listed(tmp_path):
    w.put(tmp_path / "3dod/Training/3.zip", b"")
    with pytest.raises(DataError, match=r"unpacked.*3\.zip"):
        open_scenes(tmp_path)
    w.write_video(tmp_path, "1")
    next(w.write_video(tmp_path, "2").rglob("*.traj")).unlink()
    assert splits_of(tmp_path) == {"1": "train"}
    assert says(open_scenes(tmp_path), "lowres_wide.traj", ": 2")


def test_a_video_in_both_downloads_is_listed_once(tmp_path):
    w.write_video(tmp_path)
    w.write_video(tmp_path, fold="raw/Training", nested=False)
    assert "3dod" in only_room(tmp_path).frames.color_paths[0].parts


def test_the_split_comes_from_the_fold_or_else_from_the_table(tmp_path):
    for name in "123":
        w.write_video(tmp_path, name, fold=".")
    assert set(splits_of(tmp_path).values()) == {None}
    w.write_video(tmp_path, "4", fold="Training")
    table = "video_id,visit_id,fold\n1,NA,Training\n2.0,7,Validation\n4,8,Validation\n5,9,Training\n"
    w.put(tmp_path / "3dod_train_val_splits.csv", table)
    assert splits_of(tmp_path) == {"1": "train", "2": "val", "3": "test", "4": "train"}
    assert says(open_scenes(tmp_path), "1 of the 2", "training", ": 5")


def test_labels_are_normalised_and_unknown_ones_skipped(tmp_path):
    def relabel(content):
        content["data"][0]["label"], content["data"][1]["label"] = "tv/monitor", "piano"

    path = next(w.write_video(tmp_path).glob("*.json"))
    w.edit_json(path, relabel)
    room = only_room(tmp_path)
    assert [room.classes[label] for label in room.stored_boxes.label] == ["tv_monitor"] and says(room, "piano")
    w.put(path, {"data": [], "skipped": True})
    assert len(only_room(tmp_path).stored_boxes) == 0
