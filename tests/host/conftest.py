import pytest

from tests.host.commands import in_process, newest_run, training_arguments

STEPS = 40


@pytest.fixture(scope="session")
def run(rooms, tmp_path_factory):
    """The folder of a finished run. Copy it before changing it."""
    out = tmp_path_factory.mktemp("outputs")
    often = ["--steps-per-eval-batch", 20, "--steps-per-eval-image", 20, "--steps-per-eval-all-images", 20]
    in_process("train", training_arguments(rooms, out, STEPS, *often))
    return newest_run(out)


@pytest.fixture(scope="session")
def object_run(objects, tmp_path_factory):
    out = tmp_path_factory.mktemp("outputs")
    often = [f"--steps-per-{what}=10" for what in ("save", "eval-batch", "eval-image", "eval-all-images")]
    more = [*often, "--save-only-latest-checkpoint", False]
    in_process("train", training_arguments(objects, out, 20, *more, method="sparse-pixelnerf-tiny"))
    return newest_run(out)
