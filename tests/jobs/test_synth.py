import numpy as np
import pytest
import trimesh
from torch.testing import assert_close

from nerfdets_ns.formats.captures import read_capture, write_capture
from nerfdets_ns.formats.layouts import open_objects
from nerfdets_ns.jobs.synth import synth_objects, synth_rooms
from nerfdets_ns.messages import DataError
from nerfdets_ns.synthetic.groups import CLASSES
from nerfdets_ns.synthetic.objects import make_object
from nerfdets_ns.synthetic.rooms import make_room

SMALL = {"frames": 3, "width": 32, "height": 24}


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_written_rooms_read_back_as_they_were_made(tmp_path, capsys):
    folders = synth_rooms(tmp_path / "new", count=2, seed=7, **SMALL)
    assert folders == sorted((tmp_path / "new").iterdir())
    assert capsys.readouterr().out == ""
    read, made = read_capture(folders[1], CLASSES), make_room(7, 1, **SMALL)
    assert read.id == made.id
    assert read.stored_boxes is not None
    assert made.stored_boxes is not None
    assert_close(read.stored_boxes.corners(), made.stored_boxes.corners(), atol=1e-3, rtol=0)
    assert_close(read.stored_cameras.world_from_camera, made.stored_cameras.world_from_camera)
    assert_close(read.frames.depth(2), made.frames.depth(2), atol=1e-3, rtol=0, check_dtype=False)


def test_a_second_run_writes_only_what_is_missing(tmp_path):
    (first,) = synth_rooms(tmp_path, count=1, **SMALL)
    before = stamps(first)
    assert synth_rooms(tmp_path, count=2, **SMALL)[1].is_dir()
    assert stamps(first) == before


def test_a_run_that_fails_leaves_no_part_of_a_room(tmp_path, monkeypatch):
    def fill_the_disk(folder, room):
        write_capture(folder, room)
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("nerfdets_ns.jobs.synth.write_capture", fill_the_disk)
    with pytest.raises(DataError, match="No space"):
        synth_rooms(tmp_path, count=1, **SMALL)
    assert not any(tmp_path.iterdir())


def test_a_room_of_another_size_is_never_overwritten(tmp_path):
    synth_rooms(tmp_path, count=1, **SMALL)
    before = stamps(tmp_path)
    with pytest.raises(DataError, match="3 frames of 32 x 24, not 4 of 32 x 24"):
        synth_rooms(tmp_path, count=2, **SMALL | {"frames": 4})
    assert stamps(tmp_path) == before


@pytest.mark.parametrize("lost", ["transforms.json", "boxes.json", "images/frame_0001.jpg", "depth/frame_0001.png"])
def test_a_folder_that_is_not_a_whole_room_is_refused(tmp_path, lost):
    (folder,) = synth_rooms(tmp_path, count=1, **SMALL)
    (folder / lost).unlink()
    with pytest.raises(DataError, match="Delete it"):
        synth_rooms(tmp_path, count=1, **SMALL)


@pytest.mark.parametrize("wrong", [{"count": 0}, {"seed": -1}, {"frames": 0}, {"width": 0}])
def test_impossible_numbers_are_refused(tmp_path, wrong):
    with pytest.raises(DataError, match="or more"):
        synth_rooms(tmp_path, **wrong)


def test_written_objects_read_back_as_they_were_made(tmp_path):
    folders = synth_objects(tmp_path, count=2, seed=7, views=2, size=24)
    assert folders == [tmp_path / "ball/ball_700000", tmp_path / "bottle/bottle_700001"]
    read, made = open_objects(tmp_path).entries[1].open().shots, make_object(7, 1, views=2, size=24).shots
    assert read.frames is not None
    assert made.frames is not None
    assert_close(read.stored_cameras.world_from_camera, made.stored_cameras.world_from_camera)
    assert_close(read.stored_cameras.intrinsics, made.stored_cameras.intrinsics)
    assert np.array_equal(read.frames.rgba(1), made.frames.rgba(1))
    assert_close(read.frames.depth(1), made.frames.depth(1), atol=0.002, rtol=0)


def test_runs_add_objects_to_a_folder_and_change_none(tmp_path):
    (first,) = synth_objects(tmp_path, count=1, views=2, size=24)
    before = stamps(first)
    synth_objects(tmp_path, count=2, views=2, size=24)
    synth_objects(tmp_path, count=1, seed=1, views=2, size=24)
    with pytest.raises(DataError, match="2 frames of 24 x 24, not 2 of 32 x 32"):
        synth_objects(tmp_path, count=1, views=2, size=32)
    assert len(open_objects(tmp_path).entries) == 3
    assert stamps(first) == before


@pytest.mark.parametrize("lost", ["transforms.json", "images/r_1.png", "depths/r_1_depth.exr"])
def test_a_folder_that_is_not_a_whole_object_is_refused(tmp_path, lost):
    (folder,) = synth_objects(tmp_path, count=1, views=2, size=24)
    (folder / "render" / lost).unlink()
    with pytest.raises(DataError, match="Delete it"):
        synth_objects(tmp_path, count=1, views=2, size=24)


def test_each_mesh_gets_one_plain_folder_whatever_its_name(tmp_path):
    for name in ("a/toys/cube.stl", "b/toys/cube.ply", "c/.. odd/- ..stl"):
        (tmp_path / name).parent.mkdir(parents=True)
        trimesh.creation.box().export(tmp_path / name, file_type=name[-3:])
    folders = synth_objects(tmp_path / "out", assets=tmp_path, views=1, size=8)
    names = [folder.relative_to(tmp_path / "out").as_posix() for folder in folders]
    assert names == ["toys/toys_cube_00000", "toys/toys_cube_00001", "odd/odd_object_00002"]


@pytest.mark.parametrize("wrong", [{"count": 0}, {"count": 10**6}, {"seed": -1}, {"views": 0}, {"size": 0}])
def test_impossible_numbers_of_objects_are_refused(tmp_path, wrong):
    with pytest.raises(DataError, match="more"):
        synth_objects(tmp_path, **wrong)
