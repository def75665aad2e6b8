import errno
import json
import os
import shutil
from dataclasses import replace

import pytest

from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.messages import DataError
from nerfdets_ns.viz.draft import Box
from nerfdets_ns.viz.labelling import Labelling

LAMP = Box("台灯 <b>", (0.5, -1.0, 0.25), (0.2, 0.3, 0.5), 0.3)
OTHER = '{"boxes": [{"label": "piano", "center": [1, 2, 3], "size": [1, 1, 1]}]}'


@pytest.fixture
def capture(rooms, tmp_path):
    return shutil.copytree(min(rooms.iterdir()), tmp_path / "my room")


def opened(capture):
    (entry,) = open_scenes(capture).entries
    return Labelling(entry, entry.open(), capture.parent / "out")


def records(path):
    return json.loads(path.read_text(encoding="utf-8"))["boxes"]


def with_lamp(capture):
    labelling = opened(capture)
    labelling.draft.add(LAMP)
    return labelling


def test_saved_boxes_are_labels_that_training_reads_and_the_others_stay(capture):
    before = records(capture / "boxes.json")
    with_lamp(capture).save()
    *kept, lamp = records(capture / "boxes.json")
    for old, new in zip(before, kept, strict=True):
        assert new == {key: value if key == "label" else pytest.approx(value, abs=1e-5) for key, value in old.items()}
    assert set(lamp) == {"label", "center", "size", "yaw"}
    room = open_scenes(capture).entries[0].open()
    assert room.classes[room.boxes.label[-1]] == LAMP.label
    assert room.boxes.center[-1].tolist() == pytest.approx(LAMP.center, abs=1e-5)
    assert room.boxes.yaw[-1] == pytest.approx(LAMP.yaw)


def test_each_replaced_file_is_kept_and_an_idle_save_replaces_none(capture):
    labelling, versions = opened(capture), []
    for _ in range(2):
        versions.append((capture / "boxes.json").read_bytes())
        labelling.draft.add(LAMP)
        labelling.save()
    assert labelling.save() is None
    assert [path.read_bytes() for path in sorted(capture.glob("boxes.backup-*.json"))] == versions


def test_a_file_that_changed_on_disk_is_replaced_only_by_a_second_save(capture):
    labelling = with_lamp(capture)
    labelling.path.write_text(OTHER)
    with pytest.raises(DataError, match="changed on disk"):
        labelling.save()
    assert labelling.path.read_text() == OTHER
    assert labelling.save().read_text() == OTHER
    assert records(labelling.path)[-1]["label"] == LAMP.label


def test_reloading_takes_new_classes_and_can_be_undone(capture):
    labelling = with_lamp(capture)
    labelling.path.write_text(OTHER)
    labelling.reload()
    assert ([box.label for box in labelling.draft.boxes], labelling.unsaved) == (["piano"], False)
    labelling.draft.undo()
    assert (labelling.draft.boxes[-1], labelling.unsaved) == (LAMP, True)


def test_a_read_only_folder_loses_nothing(capture, monkeypatch):
    labelling, before, replace_file = with_lamp(capture), records(capture / "boxes.json"), os.replace

    def refuse(source, target):  # Permissions would not stop root.
        if target.parent == capture:
            raise OSError(errno.EROFS, "Read-only file system")
        replace_file(source, target)

    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.replace", refuse)
        with pytest.raises(DataError, match=r"Read-only file system.*unsaved\.json"):
            labelling.save()
    assert records(labelling.path) == before
    assert records(labelling.unsaved_path)[-1]["label"] == LAMP.label
    labelling.save()
    assert len(records(labelling.path)) == len(before) + 1
    assert not labelling.unsaved_path.exists()


def test_unsaved_edits_come_back_but_do_not_pass_over_a_newer_file(capture):
    kept = with_lamp(capture).keep_unsaved()
    again = opened(capture)
    assert again.unsaved
    assert again.draft.boxes[-1].center == pytest.approx(LAMP.center, abs=1e-5)
    os.utime(kept, (0, 0))
    with pytest.raises(DataError, match="changed on disk"):
        opened(capture).save()
    again.draft.undo()
    assert again.keep_unsaved() is None
    assert not kept.exists()


def test_only_an_untouched_room_without_labels_follows_the_detections(capture):
    labelled = opened(capture)
    labelled.start_from([LAMP])
    assert LAMP not in labelled.draft.boxes
    labelled.path.unlink()
    labelling = opened(capture)
    labelling.start_from([LAMP, LAMP])
    assert (labelling.draft.boxes, labelling.unsaved) == ((LAMP, LAMP), False)
    labelling.draft.select(0)
    labelling.draft.delete()
    labelling.start_from([])
    assert labelling.save() is None
    assert [box["label"] for box in records(labelling.path)] == [LAMP.label]


def test_other_layouts_are_saved_under_out_and_read_from_there(capture, tmp_path):
    (entry,) = open_scenes(capture).entries
    entry, before = replace(entry, sources=(capture,)), records(capture / "boxes.json")
    labelling = Labelling(entry, entry.open(), tmp_path / "out")
    labelling.draft.add(LAMP)
    labelling.save()
    assert records(capture / "boxes.json") == before
    assert len(records(tmp_path / "out/labels/my room/boxes.json")) == len(before) + 1
    assert Labelling(entry, entry.open(), tmp_path / "out").labels[-1].label == LAMP.label
