"""Nerfstudio's commands, on a detector small enough to train in a second."""

import sys
from pathlib import Path
from unittest.mock import patch

DETECTOR = "--pipeline.model.detector"
SMALL = (
    f"--pipeline.model.pretrained False {DETECTOR}.grid 12 12 4 {DETECTOR}.width 16 {DETECTOR}.head-width 16 "
    f"{DETECTOR}.backbone-stages 1 {DETECTOR}.images.long-side 64 {DETECTOR}.images.short-side 48 "
    "--pipeline.datamanager.sampling.source-views 6 --recipe.learning-rate 0.01 "
    "--pipeline.datamanager.sampling.rays 128"
).split()
NETWORK = "--pipeline.model.network"
SMALL_SPARSE = (
    f"--pipeline.model.pretrained False {NETWORK}.width 16 {NETWORK}.backbone resnet18 {NETWORK}.backbone-stages 1 "
    f"{NETWORK}.coarse-samples 24 {NETWORK}.mesh-resolution 24 --pipeline.datamanager.sampling.rays 32 "
    "--recipe.learning-rate 0.01"
).split()


def program(name):
    return str(Path(sys.executable).with_name(name))


def training_arguments(data, out, steps, *more, method="nerfdets-tiny", vis="tensorboard"):
    flags = ["--data", data, "--output-dir", out, "--max-num-iterations", steps, "--vis", vis]
    return [method, *(SMALL_SPARSE if method.startswith("sparse") else SMALL), *map(str, [*flags, *more])]


def in_process(module, arguments):
    """Runs `nerfstudio.scripts.<module>` here, which saves the seconds that importing Nerfstudio takes."""
    from importlib import import_module

    script = import_module(f"nerfstudio.scripts.{module}")
    writer = import_module("nerfstudio.utils.writer")  # As Nerfstudio's first import, it would be circular.
    try:
        with patch.object(sys, "argv", [module, *map(str, arguments)]):
            script.entrypoint()
    finally:
        for events in writer.EVENT_WRITERS:
            if isinstance(events, writer.TensorboardWriter):
                events.tb_writer.close()
        writer.EVENT_WRITERS.clear()
        writer.EVENT_STORAGE.clear()


def newest_run(out):
    configs = (path for path in out.rglob("config.yml") if path.parent.name != "best")
    return max(configs, key=lambda path: path.stat().st_mtime_ns).parent
