"""`nerfdets-fast` through Nerfstudio, and the loop of correcting boxes and learning from them."""

import json
import re
from dataclasses import replace

import pytest
import torch
from playwright.sync_api import expect

import nerfdets_ns
from nerfdets_ns.data import cache
from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.formats.captures import write_capture
from tests.host.browser import CHROMIUM, control
from tests.host.commands import in_process, newest_run, program
from tests.host.test_viewer import opened

NAME = "Рояль"


def fine_tune(data, out, *more):
    flags = ["--data", data, "--output-dir", out, "--max-num-iterations", 2, "--vis", "tensorboard"]
    in_process("train", ["nerfdets-fast", *flags, "--pipeline.datamanager.workers", 0, *more])
    return newest_run(out)


@pytest.fixture
def capture(furnished_room, tmp_path):
    few = replace(furnished_room.frames, photos=furnished_room.frames.photos[:12])
    room = replace(furnished_room, frames=few, stored_cameras=furnished_room.stored_cameras[:12], stored_boxes=None)
    write_capture(tmp_path / "mine", room)
    return tmp_path / "mine"


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_detections_are_corrected_saved_reloaded_and_learnt_from(capture, tmp_path):
    with opened(
        [program("nerfdets"), "detect", capture, "--out", tmp_path / "found", "--view"], tmp_path / "log"
    ) as page:

        def press(name):
            page.evaluate("new Promise(done => setTimeout(done, 100))")
            page.get_by_role("button", name=name, exact=True).click()

        page.get_by_label("Edit boxes").check()
        expect(control(page, "Showing")).to_have_value(re.compile("boxes, not saved"))
        press("Next")
        expect(control(page, "Box")).to_have_value(re.compile("^1: "))
        control(page, "New label").fill(NAME)
        press("Use new label")
        expect(control(page, "Box")).to_have_value(f"1: {NAME}")
        press("Save")
        expect(control(page, "Showing")).to_have_value(re.compile("boxes, saved"))
        saved = control(page, "Showing").input_value()
        press("Delete")
        expect(control(page, "Showing")).to_have_value(re.compile("boxes, not saved"))
        press("Reload")
        expect(control(page, "Showing")).to_have_value(saved)
    labels = {box["label"] for box in json.loads((capture / "boxes.json").read_text(encoding="utf-8"))["boxes"]}
    tuned, shipped = (
        load_detector(fine_tune(capture, tmp_path / "runs", "--steps-per-eval-all-images", 0)),
        load_detector(),
    )
    assert set(tuned.classes) == labels > {NAME}
    shared = min(labels - {NAME})
    rows = (one.voter.classifier.weight[one.classes.index(shared)] for one in (tuned, shipped))
    assert torch.cosine_similarity(*rows, dim=0) > 0.99


def test_a_run_caches_its_features_and_scores_as_detect_does(rooms, tmp_path, monkeypatch):
    small = ["--pipeline.model.detector.images.long-side", 56, "--pipeline.model.detector.images.short-side", 42]
    run = fine_tune(rooms, tmp_path / "first", *small)
    in_process("eval", ["--load-config", run / "config.yml", "--output-path", tmp_path / "scores.json"])
    results = json.loads((tmp_path / "scores.json").read_text())["results"]
    nerfdets_ns.detect(rooms, tmp_path / "found", run, split="val")
    scores = nerfdets_ns.score(rooms, tmp_path / "found", split="val")
    assert results["mAR_0.25"] == pytest.approx(scores["mAR_0.25"])
    assert results["psnr"] > 0

    monkeypatch.setattr(cache, "patch_features", lambda images: pytest.fail("The features were computed again."))
    later = fine_tune(
        rooms, tmp_path / "second", *small, "--pipeline.model.start-from", run, "--steps-per-eval-all-images", 0
    )
    assert load_detector(later).classes == load_detector(run).classes
