import json

import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

import nerfdets_ns
from nerfdets_ns.sparse.storage import load_network
from tests.host.commands import NETWORK, in_process, newest_run, training_arguments


def test_ns_eval_gives_the_scores_of_reconstruct_and_score(object_run, objects, tmp_path, capsys):
    in_process("eval", ["--load-config", object_run / "config.yml", "--output-path", tmp_path / "eval.json"])
    results = json.loads((tmp_path / "eval.json").read_text())["results"]
    assert "input views" in capsys.readouterr().out and {"psnr_1view", "ssim_3view", "chamfer"} <= results.keys()
    nerfdets_ns.reconstruct(objects, tmp_path / "found", object_run, split="val", views=2, turntable_frames=0)
    scores = nerfdets_ns.score(objects, tmp_path / "found", split="val")
    assert [results[f"{key}_2view"] for key in ("psnr", "chamfer")] == pytest.approx(
        [scores["psnr"], scores["chamfer"]], abs=1e-4
    )


def test_a_resumed_run_ends_with_the_same_weights(object_run, objects, tmp_path):
    arguments = training_arguments(
        objects, tmp_path, 20, "--load-dir", object_run, "--load-step", 10, method="sparse-pixelnerf-tiny"
    )
    in_process("train", arguments)
    assert_close(
        *(load_file(run / "weights.safetensors") for run in (newest_run(tmp_path), object_run)), atol=0, rtol=0
    )


def test_the_reports_rows_are_flags(objects, tmp_path, capsys):
    flags = f"{NETWORK}.depth-weight 0 {NETWORK}.annealing 0 {NETWORK}.density relu --pipeline.pretune-epochs 4"
    flags += " --pipeline.datamanager.sampling.categories BOWL box --pipeline.fine-tuning.mode everything"
    flags += " omniobject3d-data --train-split all"
    in_process("train", training_arguments(objects, tmp_path, 1, *flags.split(), method="sparse-pixelnerf"))
    config, messages = load_network(newest_run(tmp_path)).config, capsys.readouterr().err
    assert (config.depth_weight, config.annealing, config.density) == (0, 0, "relu")
    assert "encoder on 4 categories" in messages and "Training on 2 " in messages


def test_an_unknown_category_is_named(objects, tmp_path):
    flags = ["--pipeline.datamanager.sampling.categories", "pitaya"]
    with pytest.raises(SystemExit, match="categories pitaya"):
        in_process("train", training_arguments(objects, tmp_path, 1, *flags, method="sparse-pixelnerf-tiny"))


def test_ns_render_draws_frames_between_the_objects_cameras(object_run, tmp_path, monkeypatch):
    monkeypatch.setattr("nerfstudio.utils.install_checks.check_ffmpeg_installed", lambda: None)
    flags = ["--output-format", "images", "--interpolation-steps", 2, "--output-path", tmp_path / "frames.mp4"]
    in_process("render", ["interpolate", "--load-config", object_run / "config.yml", *flags])
    assert len(list((tmp_path / "frames").iterdir())) >= 10


def test_the_fast_method_goes_on_from_the_shipped_weights(objects, tmp_path):
    flags = ["--data", objects, "--output-dir", tmp_path, "--max-num-iterations", 1, "--vis", "tensorboard"]
    flags += ["--pipeline.datamanager.sampling.objects-per-step", 1, "--steps-per-eval-all-images", 0]
    in_process("train", ["sparse-pixelnerf-fast", *flags])
    trained, shipped = (load_network(weights).state_dict() for weights in (newest_run(tmp_path), None))
    assert 0 < max(float((trained[name] - shipped[name]).abs().max()) for name in shipped) < 0.01
