import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file
from torch.testing import assert_close

import nerfdets_ns
from nerfdets_ns.fit import Fitter
from nerfdets_ns.host.config_files import vet_loaded_config
from nerfdets_ns.host.detection.pipeline import DetectionPipeline
from nerfdets_ns.messages import DataError
from tests.host.commands import in_process, newest_run, program, training_arguments

QUIET = ["--steps-per-eval-all-images", 0, "--pipeline.datamanager.workers", 0]


def weights_of(run):
    return load_file(run / "weights.safetensors")


def scored(run, tmp_path):
    in_process("eval", ["--load-config", run / "config.yml", "--output-path", tmp_path / "eval.json"])
    return json.loads((tmp_path / "eval.json").read_text())


def resumable(rooms, out, *more, steps=6):
    in_process("train", training_arguments(rooms, out, steps, "--resume", True, "--steps-per-save", 2, *QUIET, *more))
    return newest_run(out)


@pytest.fixture(scope="module")
def unbroken(rooms, tmp_path_factory):
    return resumable(rooms, tmp_path_factory.mktemp("unbroken"))


@pytest.fixture
def copied(unbroken, tmp_path):
    shutil.copytree(unbroken.parents[2], tmp_path, dirs_exist_ok=True)
    return newest_run(tmp_path)


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("folder", ["nerfstudio_models", "optimizer"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(folder, unbroken, copied, rooms, tmp_path, capsys):
    flip_a_byte(copied / folder / "step-000000005.ckpt")
    (copied / ".weights.safetensors.0.partial").touch()
    assert scored(copied, tmp_path)["checkpoint"].endswith("4.ckpt" if folder == "nerfstudio_models" else "5.ckpt")
    assert resumable(rooms, tmp_path) == copied and not list(copied.glob("*.partial"))
    assert "Using the checkpoint before, step-000000004.ckpt" in capsys.readouterr().err
    assert_close(weights_of(copied), weights_of(unbroken), atol=0, rtol=0)


def test_resuming_in_place_needs_the_same_settings_and_no_rival(copied, rooms, tmp_path):
    with FileLock(copied / ".lock"), pytest.raises(SystemExit, match="another process"):
        resumable(rooms, tmp_path)
    with pytest.raises(SystemExit, match="other settings"):
        resumable(rooms, tmp_path, steps=7)


def test_a_step_without_memory_is_explained_and_loses_nothing(unbroken, rooms, tmp_path, monkeypatch):
    def failing(fitter, rate):
        if fitter.moments() and int(next(iter(fitter.moments().values()))["step"]) == 2:
            raise torch.OutOfMemoryError
        update(fitter, rate)

    update = Fitter._update
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="ran out of memory"):
        patch.setattr(Fitter, "_update", failing)
        resumable(rooms, tmp_path)
    assert_close(weights_of(resumable(rooms, tmp_path)), weights_of(unbroken), atol=0, rtol=0)


def test_the_best_checkpoint_is_a_run_of_its_own_and_outlasts_resuming(rooms, tmp_path, monkeypatch):
    scores = iter([0.2, 0.7, 0.4, 0.3, 0.6, 0.5])
    often = ["--steps-per-eval-all-images", 1, "--pipeline.datamanager.workers", 0]
    with monkeypatch.context() as patch:
        patch.setattr(DetectionPipeline, "score", lambda *_, final: {"mAP_0.25": next(scores)})
        in_process("train", training_arguments(rooms, tmp_path, 4, *often))
        first = newest_run(tmp_path)
        in_process("train", training_arguments(rooms, tmp_path, 5, *often, "--load-dir", first))
    best = newest_run(tmp_path) / "best"
    assert best.parent != first and json.loads((best / "score.json").read_text())["score"] == 0.7
    assert scored(best, tmp_path)["checkpoint"] == str(best / "nerfstudio_models/step-000000002.ckpt")


@pytest.mark.parametrize(
    "line",
    [
        "prompt: !!python/object/apply:os.mkdir [MARK]",
        "prompt: !!python/object/new:os.mkdir [MARK]",
        "prompt: !!python/name:nerfdets_ns.host.launch.start_other_processes",
        "prompt: !!python/name:nerfdets_ns.host.run_config.FileLock",
        "? !!python/module:this ''\n: 1",
    ],
)
def test_a_config_with_more_than_settings_is_refused(line, copied, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["ns-eval", f"--load_config={copied / 'config.yml'}"])
    vet_loaded_config()
    with (copied / "config.yml").open("a") as file:
        print(line, file=file)
    with pytest.raises(DataError, match="could run code"):
        vet_loaded_config()


def test_ns_eval_runs_no_code_from_a_config(copied, tmp_path):
    (copied / "config.yml").write_text(f"!!python/object/apply:os.mkdir ['{tmp_path / 'mark'}']")
    ended = subprocess.run([program("ns-eval"), "--load-config", copied / "config.yml"], capture_output=True, text=True)
    assert "could run code" in ended.stderr and "Traceback" not in ended.stderr and not (tmp_path / "mark").exists()


@pytest.mark.usefixtures("_one_thread")
def test_two_devices_end_with_the_weights_and_scores_of_one(rooms, tmp_path):
    more = ["--pipeline.datamanager.sampling.rooms-per-step", 2, "--pipeline.datamanager.workers", 0]
    last = ["any-data", "--eval-split", "all"]
    in_process("train", training_arguments(rooms, tmp_path / "one", 3, *more, *last))
    arguments = training_arguments(rooms, tmp_path / "two", 3, *more, "--machine.num-devices", 2, *last)
    subprocess.run(
        [program("ns-train"), *arguments], check=True, timeout=600, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    one, two = newest_run(tmp_path / "one"), newest_run(tmp_path / "two")
    assert_close(weights_of(two), weights_of(one), atol=1e-6, rtol=1e-4)
    assert (two / "best/score.json").read_text() == (one / "best/score.json").read_text()


def test_nothing_is_written_into_the_data(rooms, tmp_path):
    """Permissions would not stop root, so this compares every file's and folder's date."""
    data = shutil.copytree(rooms, tmp_path / "data")

    def dates():
        return {path: path.stat().st_mtime_ns for path in (data, *data.rglob("*"))}

    before, run = dates(), resumable(data, tmp_path / "runs", steps=1)
    scored(run, tmp_path)
    nerfdets_ns.detect(data, tmp_path / "found", run, split="val")
    nerfdets_ns.score(data, tmp_path / "found", split="val")
    assert dates() == before
