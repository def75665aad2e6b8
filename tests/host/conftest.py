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
