"""The editor, in a real browser."""

import json
import re
import shutil
import sys

import pytest
from playwright.sync_api import expect

from tests.host.browser import CHROMIUM, choose, control
from tests.host.test_viewer import opened

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
# One large detection stands in for a detector, so that a click in the middle of the view meets it.
PROGRAM = """
import sys, torch
from pathlib import Path
from nerfdets_ns.data.frames import ImageSize, load_views
from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.jobs.view import view_rooms
from nerfdets_ns.viz.display import Display

def detect(room):
    boxes = Boxes.of([(0, 0, 1), (1, 1, 1)], [(3, 3, 2), (1, 1, 1)], [0, 0], score=[0.9, 0.05])
    points = torch.tensor([[-3.0, -3, 0], [3, 3, 2]])
    return Display(("bed",), boxes, None, load_views(room, [0], ImageSize()), points, points.byte())

view_rooms(open_scenes(Path(sys.argv[1])).entries, detect, Path(sys.argv[2]))
"""
NAME = "椅子 {1+1} <b>"


def test_a_detection_is_corrected_and_saved_as_a_label(rooms, tmp_path):
    first, second = (shutil.copytree(min(rooms.iterdir()), tmp_path / "data" / name) for name in ("a {b}", "c"))
    (first / "boxes.json").unlink()
    with opened([sys.executable, "-c", PROGRAM, first.parent, tmp_path / "out"], tmp_path / "log") as page:

        def pause():
            """Of the inputs that come within 50 ms, viser's page sends only the last."""
            page.evaluate("new Promise(done => setTimeout(done, 100))")

        def press(name):
            pause()
            page.get_by_role("button", name=name, exact=True).click()

        showing = control(page, "Showing")
        page.get_by_label("Edit boxes").check()
        expect(showing).to_have_value("1 boxes, not saved")
        page.mouse.click(260, 350)
        expect(control(page, "Box")).to_have_value("1: bed")
        control(page, "Size (m)").fill("1.25")
        pause()
        control(page, "New label").fill(NAME)
        press("Use new label")
        expect(control(page, "Box")).to_have_value(f"1: {NAME}")
        expect(page.get_by_alt_text("The box on a photo").first).to_be_attached()
        for count in (2, 3):
            press("Copy")
            expect(showing).to_have_value(f"{count} boxes, not saved")
        press("Delete")
        expect(showing).to_have_value("2 boxes, not saved")

        choose(page, "Scene", second.name)
        expect(showing).to_have_value(f"{(second / 'boxes.json').read_text().count('label')} boxes, saved")
        assert (tmp_path / "out/labels" / first.name / "unsaved.json").is_file()
        choose(page, "Scene", first.name)
        expect(showing).to_have_value("2 boxes, not saved")
        for count in (3, 2, 1):
            press("Undo")
            expect(showing).to_have_value(f"{count} boxes, not saved")
        press("Save")
        expect(page.get_by_text(re.compile(r"Saved 1 boxes to .*a \{b\}"))).to_be_attached()
    (box,) = json.loads((first / "boxes.json").read_text(encoding="utf-8"))["boxes"]
    assert (box["label"], box["size"], "score" in box) == (NAME, pytest.approx([1.25, 3, 2]), False)
