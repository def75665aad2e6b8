import logging

import pytest

from nerfdets_ns.formats.aliases import KINDS, SCANNET_CLASSES, SHIPPED_CLASSES, SYNONYMS, canonical_name
from nerfdets_ns.formats.images import read_color
from nerfdets_ns.jobs.score import score
from tests.formats import writers as w


def write(folder, labels, classes=None):
    """A box for each label, each in its own place."""
    boxes = [{"label": label, "center": [3 * at, 0, 0], "size": [1, 1, 1]} for at, label in enumerate(labels)]
    w.put(folder / "room/boxes.json", {"boxes": boxes} | ({"classes": list(classes)} if classes else {}))
    return folder


def precisions(scores):
    return {key.removesuffix("_AP_0.25"): value for key, value in scores.items() if key.endswith("_AP_0.25")}


@pytest.mark.parametrize(
    ("truth", "found", "classes", "expected"),
    [
        (["desk", "table"], ["table", "table"], SCANNET_CLASSES, {"desk": 0, "table": 0.5}),
        (["desk", "table"], ["table", "table"], None, {"desk": 0, "table": 0.5}),
        (["desk"], ["table", "bed"], None, {"desk": 0}),
        (["table"], ["desk"], SCANNET_CLASSES, {"table": 0}),
        (["desk", "table"], ["table", "table"], SHIPPED_CLASSES, {"table": 1}),
        (["desk", "garbagebin"], ["table", "garbage_bin"], None, {"desk": 1, "garbagebin": 1}),
        (["showercurtrain", "curtain"], ["curtain", "curtain"], SHIPPED_CLASSES, {"curtain": 1}),
        (["Couch", "TV", "Trash Can"], ["sofa", "tv_monitor", "bin"], None, {"Couch": 1, "TV": 1, "Trash Can": 1}),
        (["bookcase", "shelf"], ["shelf", "bookshelf"], ["shelf", "bookshelf"], {"bookcase": 0, "shelf": 0}),
        (["Стул", " стул", "E\u0301tagère"], ["СТУЛ", "стул", "étagère"], None, {"стул": 1, "Étagère": 1}),
    ],
)
def test_classes_are_merged_no_further_than_needed(tmp_path, truth, found, classes, expected):
    assert precisions(score(write(tmp_path / "truth", truth), write(tmp_path / "found", found, classes))) == expected


def test_a_data_sets_class_takes_in_its_kinds_and_says_so(tmp_path, caplog):
    video = w.write_video(tmp_path / "data")
    rows = zip(["couch", "armchair"], w.CENTERS.tolist(), w.SIZES.tolist(), w.YAWS, strict=True)
    boxes = [dict(zip(("label", "center", "size", "yaw"), row, strict=True)) for row in rows]
    w.put(tmp_path / "found" / video.name / "boxes.json", {"classes": ["couch", "chair", "armchair"], "boxes": boxes})
    with caplog.at_level(logging.INFO):
        assert precisions(score(video, tmp_path / "found")) == {"sofa": 1, "chair": 1}
    assert "scores armchair as chair, couch as sofa." in caplog.text


def test_every_alias_leads_to_a_shipped_class():
    assert [canonical_name(name) for name in SHIPPED_CLASSES] == list(SHIPPED_CLASSES)
    aliases = [word for table in (SYNONYMS, KINDS) for words in table.values() for word in words]
    assert {canonical_name(name) for name in (*aliases, *SCANNET_CLASSES)} - set(SHIPPED_CLASSES) == {"counter"}
    assert [canonical_name(name) for name in ("Desk", "trash-can", " Piano")] == ["table", "garbage_bin", "piano"]


def test_pictures_are_drawn_for_any_names_and_change_no_score(tmp_path):
    names = ["$\\broken{$", "椅子", "table"]
    truth, found = write(tmp_path / "truth", names), write(tmp_path / "found", [names[0], "table"], names)
    assert score(truth, found, out=tmp_path / "out") == score(truth, found)
    assert read_color(tmp_path / "out/precision_recall.png").std() > 10
    worst = read_color(tmp_path / "out/worst.png")[:-60].reshape(-1, 1, 3).astype(int)
    right, wrong, missed = (abs(worst - [(46, 158, 79), (224, 60, 49), (45, 108, 223)]).max(-1) < 30).sum(0)
    assert min(right, wrong, missed) > 50
