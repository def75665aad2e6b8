import numpy as np
import pytest
from torch.testing import assert_close

from nerfdets_ns.formats.captures import read_capture, write_capture
from nerfdets_ns.jobs.synth import synth_rooms
from nerfdets_ns.messages import DataError
from nerfdets_ns.synthetic.rooms import CLASSES, make_room

SMALL = {"frames": 3, "width": 32, "height": 24}


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_written_rooms_read_back_as_they_were_made(tmp_path, capsys):
    folders = synth_rooms(tmp_path / "new", count=2, seed=7, **SMALL)
    assert folders == sorted((tmp_path / "new").iterdir())
    assert capsys.readouterr().out == ""
    read, made = read_capture(folders[1], CLASSES), make_room(7, 1, **SMALL)
    assert read.id == made.id
    assert_close(read.stored_boxes.corners(), made.stored_boxes.corners(), atol=1e-3, rtol=0)
    assert_close(read.stored_cameras.world_from_camera, made.stored_cameras.world_from_camera)
    assert np.allclose(read.frames.depth(2), made.frames.depth(2), atol=1e-3)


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
