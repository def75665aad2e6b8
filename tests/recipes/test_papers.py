"""The papers' recipes, at sizes that take seconds."""

import re

import pytest
import torch
import trimesh
from typer.testing import CliRunner

from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.messages import DataError
from nerfdets_ns.sparse.storage import load_network
from recipes.papers import objects as object_recipe
from recipes.papers import rooms as room_recipe
from recipes.papers import rows, runs
from recipes.papers.__main__ import app
from recipes.papers.tables import Line, comparison
from tests.host.commands import DETECTOR, SMALL, SMALL_SPARSE, in_process

SHORT = ["--max-num-iterations", "1", "--steps-per-eval-all-images", "0", "--pipeline.datamanager.workers", "0"]
NARROW = (
    f"{DETECTOR}.backbone resnet18 {DETECTOR}.field.samples 16 {DETECTOR}.field.width 16 {DETECTOR}.views 4".split()
)


def table_of(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    lines = re.findall(r"^\| (.*) \|$", result.stdout, re.MULTILINE)
    return {name.strip(): [cell.strip() for cell in cells] for name, *cells in (line.split(" | ") for line in lines)}


@pytest.fixture
def commands(monkeypatch):
    """Nerfstudio's commands run in this process, one at a time."""
    ran = []
    for recipe in (room_recipe, object_recipe):
        monkeypatch.setattr(recipe, "train_side_by_side", lambda some: [run.train() for run in some])
    monkeypatch.setattr(
        runs.Run, "_nerfstudio", lambda _, name, arguments, output=None: (ran.append(name), in_process(name, arguments))
    )
    return ran


def test_a_cell_holds_our_score_and_the_papers():
    lines = [Line("full", {"mAP_0.25": 0.5, "chamfer_1view": 0.03}, (57.58, 0.0384)), Line("other", {}, None)]
    assert comparison(lines, {"mAP_0.25": "mAP", "chamfer_1view": "CD"}).splitlines()[2:] == [
        "| full             | 50.00 (57.58) | 0.0300 (0.0384) |",
        "| other            | -             | -               |",
    ]


def test_the_published_classes_average_to_the_published_mean():
    assert torch.tensor(list(rows.NERFDETS_CLASSES.values())).mean(0).tolist() == pytest.approx(
        rows.NERFDETS.published, abs=0.01
    )


def test_nerf_dets_trains_and_scores_scannet_once(test_data, tmp_path):
    arguments = "nerf-dets", test_data / "scannet-sample/raw", "--work", tmp_path, "--", *SMALL, *NARROW, *SHORT
    table = table_of(*arguments)
    assert re.fullmatch(r"\d+\.\d\d \(57\.58\)", table["two-offset-stages"][0])
    assert sum(not table[name][0].startswith("-") for name in rows.NERFDETS_CLASSES) > 2
    (times,) = tmp_path.rglob("cpu_seconds.txt")
    assert table_of(*arguments) == table and len(times.read_text().split()) == 1


def test_the_challenge_trains_its_baseline_and_its_winner(test_data, tmp_path, commands):
    sample = test_data / "omniobject3d-sample/blender_renders"
    own = [f"{rows.S}.categories", "container", "food_can", "--pipeline.scored-views", 1, f"{rows.N}.image-side", 32]
    table = table_of("challenge", sample, "--work", tmp_path, "--", *SMALL_SPARSE, *own, *SHORT)
    assert re.fullmatch(r"\d+\.\d\d \(19\.44\)", table["pixelnerf"][0]) and table["all-three"][2] == "- (25.12)"
    assert [load_network(run).config.depth_weight for run in sorted(tmp_path.glob("*/*/run"))] == [0.1, 0]


def test_each_room_ablation_is_another_detector(tmp_path, commands, monkeypatch):
    (tmp_path / "assets/crate").mkdir(parents=True)
    for name in "a0":  # Their names put some on each side of the benchmark.
        trimesh.creation.box().export(tmp_path / f"assets/crate/{name}.glb")
    monkeypatch.setattr(room_recipe, "REDUCED", f"{room_recipe.REDUCED} {DETECTOR}.width 8 {DETECTOR}.head-width 8")
    monkeypatch.setattr(room_recipe, "GRID_SIDE", 8)
    sizes = ["--steps", "1", "--fast-steps", "1", "--training-rooms", "1", "--scored-rooms", "1"]
    table = table_of("room-ablations", "--work", tmp_path, "--assets", tmp_path / "assets", *sizes)
    assert commands == ["train"] * 11 and table["flip"][0].endswith("(56.73)") and (tmp_path / "diagnosis.png").exists()
    assert len({load_detector(run).config for run in tmp_path.glob("runs/*/*/run")}) == 8
    with pytest.raises(DataError, match="holds runs on 1 rooms"):
        table_of("room-ablations", "--work", tmp_path, "--assets", tmp_path / "assets", "--training-rooms", 2)


def test_object_ablations_never_train_on_the_scored_scans(tmp_path, commands, monkeypatch):
    for name in ("fruit/banana", "fruit/apple", "box/crate"):
        (tmp_path / "ycb" / name).parent.mkdir(parents=True, exist_ok=True)
        trimesh.creation.box().export(tmp_path / f"ycb/{name}.glb")
    small = rows.Row(rows.WINNER.name, "", " ".join(SMALL_SPARSE), rows.WINNER.published)
    monkeypatch.setattr(object_recipe, "OBJECT_ROWS", (small,))
    monkeypatch.setattr(object_recipe, "SIDE", 24)
    sizes = ["--steps", "1", "--fine-tune", "1", "--training-objects", "3"]
    table = table_of("object-ablations", tmp_path / "ycb", "--work", tmp_path, *sizes)
    assert table["fine-tuned: everything"][0].endswith("(25.12)")
    assert not list(tmp_path.glob("train/*/*banana*")) and len(list(tmp_path.glob("scored/*/*"))) == 1
    with pytest.raises(DataError, match="banana"):
        table_of("object-ablations", tmp_path / "ycb/box", "--work", tmp_path)
