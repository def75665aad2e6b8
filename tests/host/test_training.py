import json
import os
import shutil
import signal
import subprocess
import time

import pytest
import torch
import yaml
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

import nerfdets_ns
from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.host.checkpoints import write_checkpoint
from nerfdets_ns.host.trainer import RunTrainer
from nerfdets_ns.messages import DataError
from tests.host.commands import DETECTOR, in_process, newest_run, program, training_arguments
from tests.host.conftest import STEPS


def evaluate(run, output, *more):
    in_process("eval", ["--load-config", run / "config.yml", "--output-path", output, *more])
    return json.loads(output.read_text())


def steps_saved(run):
    return sorted(int(path.stem.removeprefix("step-")) for path in (run / "nerfstudio_models").iterdir())


def test_ns_eval_gives_the_scores_of_detect_and_score(run, rooms, tmp_path):
    results = evaluate(run, tmp_path / "eval.json", "--render-output-path", tmp_path / "pictures")["results"]
    nerfdets_ns.detect(rooms, tmp_path / "found", run, split="val")
    assert 5 < results.pop("psnr") < 30 and 0 < results.pop("depth_error") < 3
    assert results == pytest.approx(nerfdets_ns.score(rooms, tmp_path / "found", split="val"), abs=1e-6)
    assert results["mAR_0.25"] > 0
    assert {path.name for path in tmp_path.glob("pictures/*/*")} == {"boxes.png", "floor_plan.png", "render.png"}


def test_tensorboard_gets_losses_scores_and_pictures(run):
    tags = EventAccumulator(str(run)).Reload().Tags()
    names = {tag.rpartition("/")[2] for tag in tags["scalars"] + tags["images"]}
    assert {"stage0_class", "stage2_box", "color", "depth", "Eval Loss", "mAP_0.25", "boxes", "render"} <= names


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(stop, run, rooms, tmp_path):
    command = [program("ns-train"), *training_arguments(rooms, tmp_path, STEPS, "--steps-per-save", 3)]
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    while process.poll() is None and not list(tmp_path.rglob("weights.safetensors")):
        time.sleep(0.02)
    os.killpg(process.pid, stop)  # As a terminal or a scheduler does: the loader's workers get it too.
    messages = process.communicate(timeout=120)[1]
    assert process.returncode == 128 + stop and "Resume with" in messages and "Traceback" not in messages, messages
    stopped = newest_run(tmp_path)
    saved = steps_saved(stopped)
    assert len(saved) <= 2 and saved[-1] < STEPS - 1

    in_process("train", ["nerfdets-tiny", "--load-config", stopped / "config.yml"])
    resumed = newest_run(tmp_path)
    assert (steps_saved(stopped), steps_saved(resumed)[-1]) == (saved, STEPS - 1)
    assert_close(*(load_file(folder / "weights.safetensors") for folder in (resumed, run)), atol=0, rtol=0)


def test_a_finished_run_takes_no_more_steps_unless_asked(run, rooms, tmp_path):
    for steps in (STEPS, STEPS + 2):
        in_process("train", training_arguments(rooms, tmp_path, steps, "--load-dir", run / "nerfstudio_models"))
        assert steps_saved(newest_run(tmp_path)) == [steps - 1]


def test_a_copied_run_uses_its_own_checkpoint_and_loads_it_strictly(run, tmp_path, monkeypatch):
    copy = shutil.copytree(run, tmp_path / "copy")
    monkeypatch.chdir(tmp_path)
    (checkpoint,) = (copy / "nerfstudio_models").iterdir()
    assert evaluate(copy.relative_to(tmp_path), tmp_path / "eval.json")["checkpoint"] == str(checkpoint)
    state = torch.load(checkpoint)
    del state["pipeline"]["_model.detector.fpn.output.bias"]
    torch.save(state, checkpoint)
    with pytest.raises(SystemExit, match="1 missing"):
        evaluate(copy, tmp_path / "eval.json")
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    with pytest.raises(SystemExit, match="damaged"):
        in_process("train", ["nerfdets-tiny", "--load-config", copy / "config.yml", "--output-dir", tmp_path])


def test_a_save_that_fails_leaves_the_last_checkpoint(run, tmp_path, monkeypatch):
    def save_half(contents, path):
        path.write_bytes(b"half")
        if "step" in contents:
            raise RuntimeError("The disk is full.")

    copy = shutil.copytree(run, tmp_path / "copy")
    monkeypatch.setattr(torch, "save", save_half)
    with pytest.raises(DataError, match="Free some space"):
        write_checkpoint(copy / "nerfstudio_models/step-000000099.ckpt", {"step": 99}, {}, kept=1)
    assert steps_saved(copy) == [STEPS - 1] and (copy / f"optimizer/step-{STEPS - 1:09d}.ckpt").exists()


def test_nothing_overwrites_a_run(run, rooms):
    with pytest.raises(SystemExit, match="already holds a run"):
        in_process("train", training_arguments(rooms, run.parents[2], 1, "--timestamp", run.name))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["arkitscenes-data"], "Expected ARKitScenes"),
        (["captures-data", "--train-split", "test"], "has no test scenes"),
        (["--machine.num-machines", 2], "dist-url"),
        (["--load-dir", "nowhere"], "holds no checkpoint"),
    ],
)
def test_bad_input_gets_one_sentence_and_no_run_folder(rooms, tmp_path, more, message):
    with pytest.raises(SystemExit, match=message):
        in_process("train", training_arguments(rooms, tmp_path, 1, *more))
    assert not list(tmp_path.iterdir())


def test_impossible_settings_are_explained(rooms, tmp_path, capsys):
    with pytest.raises(SystemExit):
        in_process("train", training_arguments(rooms, tmp_path, 1, f"{DETECTOR}.grid", 10, 10, 4))
    assert "multiples of 4" in " ".join("".join(capsys.readouterr()).replace("│", "").split())


def test_data_without_depth_trains_and_says_so(rooms, tmp_path, capsys):
    scene = shutil.copytree(next(rooms.iterdir()), tmp_path / "scene")
    transforms = json.loads((scene / "transforms.json").read_text())
    for frame in transforms["frames"]:
        del frame["depth_file_path"]
    (scene / "transforms.json").write_text(json.dumps(transforms))
    in_process("train", training_arguments(scene, tmp_path / "out", 2, method="nerfdet"))
    messages = capsys.readouterr().err
    assert messages.count("without the depth loss") == 1 and "scores are of the training scenes" in messages


def test_the_ablations_are_flags(rooms, tmp_path):
    flags = f"{DETECTOR}.fusion mean {DETECTOR}.offset-stages 1 {DETECTOR}.max-offset 0"
    flags += " --pipeline.datamanager.sampling.flip False --pipeline.datamanager.sampling.rooms-per-step 1"
    in_process("train", training_arguments(rooms, tmp_path, 1, *flags.split(), method="nerfdets"))
    config = load_detector(newest_run(tmp_path)).config
    assert (config.fusion, config.offset_stages, config.max_offset, config.grid) == ("mean", 1, 0, (12, 12, 4))


@pytest.mark.parametrize("layout", ["scannet-sample/raw", "scannet-sample/mmdetection3d", "arkitscenes-sample"])
def test_the_samples_train_and_score(test_data, layout, tmp_path):
    in_process("train", training_arguments(test_data / layout, tmp_path, 2))
    assert load_detector(newest_run(tmp_path)).oriented == layout.startswith("arkit")
    assert "chair_AP_0.25" in evaluate(newest_run(tmp_path), tmp_path / "eval.json")["results"]


def test_the_precision_of_a_run_holds_for_its_evaluation_too(rooms, tmp_path, monkeypatch):
    monkeypatch.setattr("nerfdets_ns.ops.precision.is_fast_at_bfloat16", lambda device: True)
    monkeypatch.setattr(RunTrainer, "train", lambda trainer: None)
    in_process("train", training_arguments(rooms, tmp_path, 1, "--precision", "float32"))
    pipeline = yaml.load((newest_run(tmp_path) / "config.yml").read_text(), yaml.Loader).pipeline
    assert not pipeline.setup(device="cpu").get_network().use_bfloat16
    del pipeline.precision  # As in the config of an older run.
    assert pipeline.setup(device="cpu").get_network().use_bfloat16
