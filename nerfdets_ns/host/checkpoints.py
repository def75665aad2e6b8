"""A run's folder: `nerfstudio_models/` for Nerfstudio's tools, `optimizer/` to resume, and portable weights.

The optimiser's state is twice the size of the weights, and `ns-eval` would load it too if they shared a file.
"""

from pathlib import Path
from typing import Any

import torch

from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.messages import DataError

VERSION = 1
PATTERN = "step-*.ckpt"


def checkpoint_path(folder: Path, step: int) -> Path:
    return folder / f"step-{step:09d}.ckpt"


def optimizer_path(checkpoint: Path) -> Path:
    return checkpoint.parent.parent / "optimizer" / checkpoint.name


def newest_checkpoint(folder: Path) -> Path | None:
    return max(folder.glob(PATTERN), default=None)


def write_checkpoint(path: Path, state: dict[str, Any], optimizer: dict[str, Any], *, keep_older: bool) -> None:
    """The checkpoint appears last and whole, so a crash at any moment leaves a run that resumes."""
    for target, contents in ((optimizer_path(path), optimizer), (path, state)):
        # Nerfstudio takes every name in its folder for a step, so the unfinished file lies outside it.
        with atomic_path(target, scratch=path.parent.parent) as partial:
            try:
                torch.save({"version": VERSION, **contents}, partial)
            except RuntimeError as error:
                raise DataError(f"{target} could not be written. Free some space, and resume the run.") from error
    for folder in () if keep_older else (path.parent, optimizer_path(path).parent):
        for older in folder.glob(PATTERN):
            if older.name != path.name:
                older.unlink()
