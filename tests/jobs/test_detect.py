"""`detect` with the shipped weights."""

import csv
import json
import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

import nerfdets_ns
from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.detection.viewing import in_metres
from nerfdets_ns.formats.arrays import room_from_arrays
from nerfdets_ns.formats.captures import write_capture
from nerfdets_ns.geometry.similarity import similarity
from nerfdets_ns.synthetic.rooms import make_room


def saved(room, folder, rotation, scale):
    """As a capture in another world, which states neither its up nor its unit."""
    move = similarity(torch.from_numpy(rotation.as_matrix()), (20.0, -3.0, 5.0), scale)
    write_capture(
        folder,
        replace(room, stored_cameras=room.stored_cameras.moved(move), stored_boxes=room.stored_boxes.moved(move)),
    )
    document = json.loads((folder / "transforms.json").read_text())
    del document["up"], document["metres_per_unit"]
    (folder / "transforms.json").write_text(json.dumps(document))
    return folder


@pytest.mark.parametrize(
    ("angles", "scale", "said"),
    [((-90, 0, 0), 1000, "seem to be in millimetres"), ((40, 25, 70), 7, r"estimated from the photos, at 0\.1[2-6]")],
)
def test_a_capture_in_any_world_is_detected_in_that_world(furnished_room, tmp_path, caplog, angles, scale, said):
    capture = saved(furnished_room, tmp_path / "mine", Rotation.from_euler("xyz", angles, degrees=True), scale)
    with caplog.at_level(logging.INFO):
        nerfdets_ns.detect(capture, tmp_path / "found")
    assert re.search(said, caplog.text)
    assert nerfdets_ns.score(capture, tmp_path / "found")["mAP_0.25"] > 0.65
    with (tmp_path / "found/mine/boxes.csv").open(encoding="utf-8-sig") as table:
        rows = list(csv.DictReader(table))
    best = json.loads((tmp_path / "found/mine/boxes.json").read_text())["boxes"][0]
    assert (rows[0]["label"], "rotation" in best) == (best["label"], True)


def test_the_views_that_showed_the_scale_are_those_that_would_be_read_anew():
    room = make_room(0, 0, frames=6)
    cameras = room.stored_cameras.moved(similarity(torch.eye(3), scale=3.0))
    viewing, detector = in_metres(replace(room, stored_cameras=cameras, scale_is_known=False)), load_detector()
    kept, anew = viewing.views(detector), replace(viewing, chosen=None).views(detector)
    assert kept is viewing.chosen and viewing.room.metres_per_unit != 1
    assert_close(vars(kept) | {"cameras": vars(kept.cameras)}, vars(anew) | {"cameras": vars(anew.cameras)})


def test_up_is_found_for_arrays(furnished_room):
    y_up = similarity(torch.from_numpy(Rotation.from_euler("x", -90, degrees=True).as_matrix()))
    cameras = furnished_room.stored_cameras.moved(y_up)
    room = room_from_arrays(furnished_room.frames.photos, cameras.intrinsics, cameras.world_from_camera, None)
    assert room.up == (0, 1, 0)


def test_up_and_scale_override_what_is_found(furnished_room):
    cameras, photos = furnished_room.stored_cameras[:3], furnished_room.frames.photos[:3]
    found = nerfdets_ns.detect_arrays(photos, cameras.intrinsics, cameras.world_from_camera, up="-y", scale=0.5)
    assert (found.up, found.metres_per_unit) == ((0, -1, 0), 0.5)
    with pytest.raises(nerfdets_ns.DataError, match="2 images but 3 poses"):
        nerfdets_ns.detect_arrays(photos[:2], cameras.intrinsics, cameras.world_from_camera)
    with pytest.raises(nerfdets_ns.DataError, match="uint8"):
        nerfdets_ns.detect_arrays(np.stack(photos) / 255, cameras.intrinsics, cameras.world_from_camera)


def test_the_examples_of_the_api_page_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/api.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["scores"]["mAP_0.25"] > 0.3
    assert names["found"].boxes[0]["score"] >= 0.5
    assert len(names["pictures"]) == 1
