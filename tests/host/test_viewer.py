"""The viewers, in a real browser."""

import os
import re
import socket
import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest
from playwright.sync_api import expect

from tests.host.browser import CHROMIUM, blank_page, choose, control, labels
from tests.host.commands import program, training_arguments

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=40_000)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def opened(command, log):
    """The page of a command that serves a viewer, which must listen on loopback alone."""
    with log.open("w") as output:
        process = psutil.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, env=os.environ | {"PYTHONUNBUFFERED": "1"}
        )
    try:
        listening = []
        while not listening:
            assert process.poll() is None, log.read_text()
            time.sleep(0.2)
            listening = [link.laddr for link in process.net_connections() if link.status == psutil.CONN_LISTEN]
        assert {address.ip for address in listening} == {"127.0.0.1"}
        with blank_page() as page:
            page.goto(f"http://127.0.0.1:{listening[0].port}")
            yield page
        assert "Traceback" not in log.read_text(), log.read_text()
    finally:
        process.kill()
        process.wait()


def move_slider(page, key):
    page.get_by_role("slider").first.press(key)


def test_ns_viewer_shows_labels_and_follows_its_controls(run, rooms, tmp_path):
    command = [program("ns-viewer"), "--load-config", run / "config.yml", "--viewer.websocket-port", free_port()]
    with opened(command, tmp_path / "log") as page:
        expect(control(page, "Showing")).to_have_value(re.compile("boxes"))
        move_slider(page, "Home")
        expect(labels(page).first).to_be_visible()
        name = labels(page).first.inner_text().split()[0]
        choose(page, "Class", name)
        expect(labels(page, rf"(?!{name} )\w+")).to_have_count(0)
        expect(labels(page, name).first).to_be_visible()
        move_slider(page, "End")
        expect(labels(page)).to_have_count(0)

        choose(page, "Class", "all classes")
        page.get_by_label("Opacity").check()
        expect(page.get_by_text("Opacity is from")).to_be_visible()
        page.get_by_label("True boxes").check()
        for room in sorted(rooms.iterdir())[:2]:
            choose(page, "Scene", room.name)
            truth = sorted(
                f"true {label}" for label in re.findall(r'"label": "(\w+)"', (room / "boxes.json").read_text())
            )
            for text in set(truth):
                expect(page.get_by_text(text, exact=True)).to_have_count(truth.count(text))
        expect(page.get_by_text(re.compile(r"Resolution: [1-9]"))).to_be_visible()


def test_boxes_appear_while_ns_train_runs(rooms, tmp_path):
    taken = socket.create_server(("127.0.0.1", 0))
    port = taken.getsockname()[1]
    arguments = training_arguments(rooms, tmp_path, 100_000, "--viewer.websocket-port", port, vis="viewer")
    with taken, opened([program("ns-train"), *arguments, "--recipe.warmup", 0], tmp_path / "log") as page:
        expect(control(page, "Showing")).to_have_value(re.compile("boxes"))
        move_slider(page, "Home")
        expect(labels(page).first).to_be_visible()
        expect(labels(page).first).not_to_have_text(labels(page).first.inner_text())
        assert f"locally at: http://{page.url.split('/')[2]}" in (tmp_path / "log").read_text()


def test_detect_shows_its_results_and_its_workings(run, rooms, tmp_path):
    command = [program("nerfdets"), "detect", rooms, "--split", "val", "--weights", run, "--out", tmp_path, "--view"]
    with opened([*command, "--min-score", 0], tmp_path / "log") as page:
        expect(labels(page).first).to_be_visible()
        page.get_by_role("slider").first.press("ArrowRight")
        page.get_by_label("Opacity").check()
        expect(page.get_by_text("Opacity is from")).to_be_visible()
        choose(page, "Samples", "stage 3")
        expect(page.get_by_text("off the grid")).to_be_visible()
        choose(page, "Views for", re.compile("^1: "))
        photos, shares = page.get_by_alt_text("The box on a photo"), page.get_by_text(re.compile(r"^\d+%$"))
        expect(photos.first).to_be_visible()
        expect(shares.first).to_be_attached()
        expect(photos).to_have_count(min(3, shares.count()))


def test_ns_viewer_rebuilds_an_object_from_fewer_views_and_fine_tunes(object_run, tmp_path):
    config = object_run / "config.yml"
    with opened(
        [program("ns-viewer"), "--load-config", config, "--viewer.websocket-port", free_port()], tmp_path / "log"
    ) as page:
        expect(control(page, "Showing")).to_have_value(re.compile(r"^3 views, \d+ splats$"))
        move_slider(page, "Home")
        expect(control(page, "Showing")).to_have_value(re.compile("^1 view,"))
        control(page, "Fine-tuning steps").fill("2")
        page.get_by_role("button", name="Fine-tune").click()
        expect(control(page, "Showing")).to_have_value(re.compile("fine-tuned$"))
        choose(page, "Object", min({"ball_00000", "box_00003"} - {control(page, "Object").input_value()}))
        expect(control(page, "Showing")).to_have_value(re.compile("splats$"))
        expect(page.get_by_text(re.compile(r"Resolution: [1-9]"))).to_be_visible()
