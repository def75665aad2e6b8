import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import pytest
import trimesh

from nerfdets_ns import cli
from nerfdets_ns.detection.storage import save_detector
from nerfdets_ns.ops.resnet import ResNet
from nerfdets_ns.sparse.config import TINY
from nerfdets_ns.sparse.storage import save_network
from tests.samples import small_detector, small_network

ROOM = "room_0_0000"


@pytest.fixture
def nerfdets(monkeypatch, capsys):
    """Runs the command, and gives its exit code or error message, and what it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nerfdets", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    detector, path = small_detector(), tmp_path_factory.mktemp("weights") / "small.safetensors"
    detector.stages[-1].head.classifier.bias.data.zero_()
    save_detector(detector, path)
    return path


@pytest.fixture
def data(rooms, tmp_path):
    return shutil.copytree(rooms, tmp_path / "data")


def boxes_in(folder):
    return json.loads((folder / "boxes.json").read_text())["boxes"]


def test_check_prints_one_document_and_draws_the_true_boxes(nerfdets, rooms, tmp_path):
    code, printed = nerfdets("check", rooms, "--json", "--out", tmp_path)
    assert code == 0 and [scene["frames"] for scene in json.loads(printed.out)["scenes"]] == [10] * 5
    assert len(list(tmp_path.glob(f"{ROOM}/true_boxes/*.jpg"))) == 10


def test_check_fails_only_if_no_scene_is_usable(nerfdets, data):
    (data / ROOM / "transforms.json").write_text("{")
    code, printed = nerfdets("check", data)
    assert code == 0 and "4 of 5 scenes are usable" in printed.out
    assert nerfdets("check", data / ROOM)[0] == 1
    for image in data.glob("room_0_0001/images/*"):
        image.write_bytes(b"")
    assert nerfdets("check", data / "room_0_0001")[0] == 1


def test_detect_writes_boxes_frames_a_plan_and_a_glb(nerfdets, rooms, weights, tmp_path):
    code, printed = nerfdets("detect", rooms / ROOM, "--weights", weights, "--out", tmp_path, "--min-score", 0.2)
    folder = tmp_path / ROOM
    assert code == 0 and "split: all" in printed.err
    assert min(box["score"] for box in boxes_in(folder)) > 0.2
    assert len(trimesh.load(folder / "scene.glb").geometry) == len(boxes_in(folder)) + 1
    assert cv2.imread(str(folder / "floor_plan.png")).std() > 10 and len(list(folder.glob("frames/*.jpg"))) == 10
    assert nerfdets("detect", rooms / ROOM, "--weights", weights, "--out", tmp_path, "--min-score", 0.9)[0] == 0
    assert boxes_in(folder) == []


def test_boxes_come_back_in_the_datas_own_frame(nerfdets, data, weights, tmp_path):
    nerfdets("detect", data / ROOM, "--weights", weights, "--out", tmp_path / "near")
    transforms, offset = json.loads((data / ROOM / "transforms.json").read_text()), (4096, -64, 8)
    for frame in transforms["frames"]:
        for axis, metres in enumerate(offset):
            frame["transform_matrix"][axis][3] += metres
    (data / ROOM / "transforms.json").write_text(json.dumps(transforms))
    nerfdets("detect", data / ROOM, "--weights", weights, "--out", tmp_path / "far")
    near, far = (boxes_in(tmp_path / place / ROOM)[0]["center"] for place in ("near", "far"))
    assert [there - here for here, there in zip(near, far, strict=True)] == pytest.approx(offset, abs=1e-3)


def test_detect_never_replaces_true_boxes(nerfdets, rooms, data, weights):
    before = boxes_in(data / ROOM)
    assert "Choose another folder" in nerfdets("detect", rooms, "--weights", weights, "--out", data)[0]
    assert boxes_in(data / ROOM) == before
    (data / ROOM / "boxes.json").unlink()
    assert "Choose another folder" in nerfdets("detect", data / ROOM, "--weights", weights, "--out", data)[0]


def test_a_damaged_scene_is_named_and_the_others_are_done(nerfdets, data, weights, tmp_path):
    (data / ROOM / "transforms.json").write_text("{")
    message, _ = nerfdets("detect", data, "--weights", weights, "--out", tmp_path / "found")
    assert "1 of 5 scenes" in message and ROOM in message
    assert len(list(tmp_path.glob("found/*/boxes.json"))) == 4


def test_the_truth_scores_one_in_any_letter_case_and_a_missing_result_is_an_error(nerfdets, rooms, data):
    (data / ROOM / "boxes.json").write_text(
        json.dumps({"boxes": [b | {"label": b["label"].upper()} for b in boxes_in(data / ROOM)]})
    )
    code, printed = nerfdets("score", rooms, data, "--json")
    assert code == 0 and set(json.loads(printed.out).values()) == {1}
    assert "100.00" in nerfdets("score", rooms, data)[1].out
    shutil.rmtree(data / ROOM)
    assert f"1 of the 5 scenes: {ROOM}" in nerfdets("score", rooms, data)[0]


def test_a_label_stays_text_in_the_table(nerfdets, tmp_path):
    (tmp_path / "room").mkdir()
    box = {"label": "[/b]椅子", "center": [0, 0, 0], "size": [1, 1, 1]}
    (tmp_path / "room/boxes.json").write_text(json.dumps({"boxes": [box]}))
    assert "[/b]椅子" in nerfdets("score", tmp_path, tmp_path)[1].out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--weights", "nowhere"], "nowhere does not exist"),
        (["--device", "abacus"], "'abacus' cannot be used"),
        (["--split", "test"], "has no test scenes"),
        (["--out", "/dev/null/found"], "Not a directory"),
    ],
)
def test_bad_input_gets_one_sentence(nerfdets, rooms, weights, tmp_path, flags, message):
    assert message in nerfdets("detect", rooms / ROOM, "--weights", weights, "--out", tmp_path, *flags)[0]


def test_the_demo_finds_furniture_with_the_shipped_weights(nerfdets, tmp_path):
    code, printed = nerfdets("demo", "--no-viewer", "--out", tmp_path)
    assert code == 0
    assert float(re.search(r"mAP@.25 is (\d\.\d+)", printed.err)[1]) > 0.7
    (folder,) = tmp_path.iterdir()
    assert {"boxes.json", "boxes.csv", "floor_plan.png", "scene.glb"} <= {path.name for path in folder.iterdir()}


def test_the_demo_never_replaces_true_boxes(nerfdets, data):
    (data / ROOM).rename(data / "room_1_0000")
    assert "Choose another folder" in nerfdets("demo", "--steps", 1, "--out", data)[0]


def test_the_demo_trains_once(nerfdets, tmp_path, monkeypatch):
    downloads = []
    monkeypatch.setattr(ResNet, "load_imagenet_weights", lambda self: downloads.append(self.name))
    monkeypatch.setattr("nerfdets_ns.jobs.demo.UNSEEN_ROOMS", 1)
    for _ in range(2):
        code, printed = nerfdets("demo", "--no-viewer", "--steps", 2, "--out", tmp_path)
        assert code == 0 and "mAP@.25" in printed.err
    assert downloads == ["resnet18"] and (tmp_path / "room_1_0000/scene.glb").exists()


def test_a_process_ends_with_its_own_last_words(rooms, tmp_path):
    """Triton, which torchvision imports, lists its objects at exit if they are not collected."""
    save_detector(small_detector(), weights := tmp_path / "weights.safetensors")
    command = [sys.executable, "-m", "nerfdets_ns.cli", "detect", rooms, "--weights", weights, "--out", tmp_path]
    assert subprocess.run(command, capture_output=True, text=True).stderr.splitlines()[-1].startswith("Wrote the")


def test_the_object_commands_work_together(nerfdets, tmp_path):
    save_network(small_network(), tmp_path / "weights.safetensors")
    assert nerfdets("synth", "objects", tmp_path / "data", "--count", 1, "--views", 4, "--size", 24)[0] == 0
    assert "4 frames of 24x24, depth, ball" in nerfdets("check", tmp_path / "data")[1].out
    flags = ["--weights", tmp_path / "weights.safetensors", "--views", 1, "--fine-tune", 1, "--turntable-frames", 0]
    assert nerfdets("reconstruct", tmp_path / "data", "--out", tmp_path / "found", *flags)[0] == 0
    assert "psnr_1view" in json.loads(nerfdets("score", tmp_path / "data", tmp_path / "found", "--json")[1].out)
    assert "Chamfer" in nerfdets("score", tmp_path / "data", tmp_path / "found")[1].out


def test_the_object_demo_rebuilds_an_unseen_shape(nerfdets, tmp_path, monkeypatch):
    monkeypatch.setattr(ResNet, "load_imagenet_weights", lambda self: None)
    monkeypatch.setattr("nerfdets_ns.jobs.demo_object.TINY", replace(TINY, network=small_network().config))
    code, printed = nerfdets("demo", "object", "--no-viewer", "--steps", 2, "--out", tmp_path)
    assert code == 0 and "PSNR" in printed.err and list(tmp_path.glob("*/turntable.gif"))


def test_a_room_without_depth_gets_a_point_cloud_from_the_field(nerfdets, data, weights, tmp_path):
    shutil.rmtree(data / ROOM / "depth")
    assert nerfdets("detect", data / ROOM, "--weights", weights, "--out", tmp_path / "found")[0] == 0
    assert len(trimesh.load(tmp_path / "found" / ROOM / "scene.glb").geometry["points"].vertices) > 100
