"""Faults that real downloads have, through every command. The readers' own tests check the values."""

import shutil

import numpy as np
import pytest

from nerfdets_ns.data.batches import RoomBatches
from nerfdets_ns.data.cache import FrameCache
from nerfdets_ns.data.sight import warn_of_unseen_boxes
from nerfdets_ns.detection.storage import save_detector
from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.jobs.check import check
from nerfdets_ns.jobs.detect import detect
from nerfdets_ns.messages import DataError
from tests.formats import writers as w
from tests.samples import SAMPLING, SMALL, small_detector

SCENE = "scene0001_00"


def stale_infos(root):
    w.write_posed(root, SCENE)
    w.write_infos(root, w.infos("nerfdet", SCENE, w.SCAN_POSES[::-1]))


def few_of_the_listed(root):
    names = [f"scene{number:04d}_00" for number in range(1513)]
    for name in names[1:4]:
        w.write_raw(root, name)
    w.write_split_lists(root, train=names[:1201], val=names[1201:])


def some_depth(root):
    for path in w.write_export(root, SCENE).glob("depth/?.png"):
        path.unlink()


def blank_depth(root):
    for path in w.write_export(root, SCENE).glob("depth/?.png"):
        w.put(path, 0 * w.depth(0))


def no_labels(root):
    w.put(root / f"scans_test/{SCENE}/{SCENE}.sens", w.sens_bytes())


def resized(root):
    w.write_export(root, SCENE, size=(16, 12))


def unposed_images(root):
    images = next(w.write_video(root, SCENE).glob("*/lowres_wide"))
    for step in np.flatnonzero(np.arange(72) % 6):
        w.put(images / f"{SCENE}_{w.frame_time(step / 6):.3f}.png", w.color(0))


def empty_pincam(root):
    w.put(next(w.write_video(root, SCENE).rglob("*.pincam")), "")


def lost_tracking(root):
    w.write_raw(root, "whole")
    w.write_raw(root, SCENE, poses=np.full_like(w.POSES, -np.inf))


def resized_without_record(root):
    w.write_posed(root, "whole")
    for path in w.write_posed(root, SCENE).glob("*.jpg"):
        w.put(path, w.color(0, (16, 12)))


def only_empty_pincams(root):
    w.write_video(root, "whole")
    for path in w.write_video(root, SCENE).rglob("*.pincam"):
        w.put(path, "")


def empty_trajectory(root):
    w.write_video(root, "whole")
    w.put(next(w.write_video(root, SCENE).rglob("*.traj")), "")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "small.safetensors"
    save_detector(small_detector(), path)
    return path


def checked(root):
    report = check(root)
    (scene,) = (scene for scene in report["scenes"] if scene["id"] == SCENE)
    return scene["frames"], " ".join([*report["problems"], *scene["problems"]])


def training_examples(root, steps):
    dataset = open_scenes(root)
    cache = FrameCache(root.with_name("cache"), SMALL.images, 300, ".jpg")
    batches = RoomBatches([entry for entry in dataset.entries if entry.labelled], cache, dataset.classes, SAMPLING, 0)
    return [example for step in range(steps) for example in batches[step]]


@pytest.mark.parametrize(
    ("write", "frames", "cause"),
    [
        (stale_infos, 12, "Make the infos again"),
        (few_of_the_listed, 12, "1198 of the 1201 scenes in scannetv2_train.txt are missing"),
        (some_depth, 12, "10 of the 12 frames have no depth"),
        (blank_depth, 12, ""),
        (no_labels, 12, "no axis alignment"),
        (resized, 12, "resized from 32 x 24"),
        (unposed_images, 12, "60 of the 72 frames have no pose"),
        (empty_pincam, 11, "1 of the 12 frames have no valid .pincam"),
    ],
)
def test_a_scene_that_can_be_saved_is_used(tmp_path, weights, caplog, write, frames, cause):
    write(root := tmp_path / "data")
    usable, problems = checked(root)
    assert usable == frames and cause in problems
    assert SCENE in detect(root, tmp_path / "out", weights) and cause in caplog.text
    if write is not no_labels:
        for example in training_examples(root, 2):
            depth = example.targets.depth
            assert len(example.boxes) == 2 and ((depth == 0).all() or ((depth - 1).abs() < 0.012).all())


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lost_tracking, "none of the 12 frames has a pose"),
        (resized_without_record, "seem to have been resized"),
        (only_empty_pincams, "absent, empty"),
        (empty_trajectory, "lowres_wide.traj: no line"),
    ],
)
def test_a_scene_that_cannot_be_saved_is_named_and_spoils_no_other(tmp_path, weights, caplog, write, cause):
    write(root := tmp_path / "data")
    usable, problems = checked(root)
    assert usable == 0 and cause in problems
    with pytest.raises(DataError, match=f"{SCENE}: .*{cause}"):
        detect(root, tmp_path / "out", weights)
    assert (tmp_path / "out/whole/boxes.json").is_file()
    assert training_examples(root, 2) and any(f"Skipping {SCENE}" in line and cause in line for line in caplog.messages)


def test_a_video_without_a_trajectory_is_named(tmp_path, weights, caplog):
    w.write_video(root := tmp_path / "data", "whole")
    next(w.write_video(root, SCENE).rglob("*.traj")).unlink()
    message = f"without lowres_wide.traj are left out: {SCENE}"
    assert message in check(root)["problems"][0]
    assert list(detect(root, tmp_path / "out", weights)) == ["whole"] and message in caplog.text
    shutil.rmtree(root / "3dod/Training/whole")
    with pytest.raises(DataError, match=message):
        check(root)


def test_cameras_in_the_wrong_convention_are_named_once(tmp_path, caplog):
    folder = w.write_raw(tmp_path / "data", SCENE, poses=w.SCAN_POSES * [1, -1, -1, 1])
    message = "No camera sees 2 of the 2 boxes: sofa, chair. The poses are probably in another convention"
    assert message in checked(folder)[1]
    room = open_scenes(folder).entries[0].open()
    for _ in range(2):
        warn_of_unseen_boxes(room.id, room.cameras, room.boxes, room.classes)
    assert caplog.text.count(f"{SCENE}: {message}") == 1
