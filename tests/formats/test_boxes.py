import pytest

from nerfdets_ns.formats.boxes import box_records, read_boxes, write_boxes
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.messages import DataError
from tests.formats.writers import CENTERS, SIZES, YAWS, put

BOX = '"label": "chair", "center": [0, 1, 2], "size": [1, 2, 3]'


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize("scores", [False, True])
def test_boxes_read_back_exactly(tmp_path, count, scores):
    boxes, classes = Boxes.of(CENTERS / 3, SIZES, [0, 2], YAWS, [0.9, 0.1])[:count], ("étagère", "unused", "bed")
    write_boxes(tmp_path / "room/boxes.json", boxes, classes, scores=scores)
    copy, names = read_boxes(tmp_path / "room/boxes.json")
    assert names == ("bed", "étagère")[:count]
    assert box_records(copy, names, scores=scores) == box_records(boxes, classes, scores=scores)
    assert scores or (copy.score == 1).all()


def test_a_rotation_is_w_x_y_z_from_box_to_world(tmp_path):
    boxes, names = read_boxes(put(tmp_path / "a.json", f'{{"boxes": [{{{BOX}, "rotation": [0.5, 0.5, 0.5, 0.5]}}]}}'))
    assert boxes.corners()[0].amax(0).tolist() == pytest.approx([1.5, 1.5, 3])
    assert box_records(boxes, names, scores=False)[0]["rotation"] == pytest.approx([0.5] * 4)


def test_version_yaw_and_score_may_be_absent(tmp_path):
    boxes, _ = read_boxes(put(tmp_path / "boxes.json", f'\ufeff{{"boxes": [{{{BOX}}}]}}'))
    assert (boxes.yaw.item(), boxes.score.item()) == (0, 1)


@pytest.mark.parametrize(
    "fault",
    [
        '"size": [1, 0, 1]',
        '"center": [1, 2]',
        '"center": [1e999, 0, 0]',
        '"yaw": NaN',
        '"score": -Infinity',
        '"label": " "',
        '"rotation": [0, 0, 0, 0]',
        '"rotation": [1, 0, 0]',
        '"rotation": [1, 0, 0, 0], "yaw": 1',
    ],
)
def test_a_faulty_box_is_named_by_file_and_place(tmp_path, fault):
    path = put(tmp_path / "boxes.json", f'{{"boxes": [{{{BOX}}},\n{{{BOX}, {fault}}}]}}')
    key = fault.split('"')[1]
    with pytest.raises(DataError, match=rf"boxes\.json.*(boxes\[1\]\.{key}|line 2)"):
        read_boxes(path)


def test_a_newer_version_asks_for_an_upgrade(tmp_path):
    with pytest.raises(DataError, match="Upgrade"):
        read_boxes(put(tmp_path / "boxes.json", {"version": 2, "boxes": {}}))
