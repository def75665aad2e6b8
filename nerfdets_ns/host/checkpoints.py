"""A run's folder: `nerfstudio_models/` for Nerfstudio's tools, `optimizer/` to resume, and portable weights.

The optimiser's state is twice the size of the weights, and `ns-eval` would load it too if they shared a file.
"""

import logging
import zipfile
from pathlib import Path
from typing import Any

import torch

from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.weights import read_checkpoint
from nerfdets_ns.messages import DataError

log = logging.getLogger(__name__)
VERSION = 1
PATTERN = f"step-{'[0-9]' * 9}.ckpt"


def checkpoint_path(folder: Path, step: int) -> Path:
    return folder / f"step-{step:09d}.ckpt"


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.stem.removeprefix("step-"))


def optimizer_path(checkpoint: Path) -> Path:
    return checkpoint.parent.parent / "optimizer" / checkpoint.name


def checkpoints_in(folder: Path) -> list[Path]:
    """The newest first."""
    return sorted(folder.glob(PATTERN), reverse=True)


def newest_sound_checkpoint(folder: Path, *, to_resume: bool) -> Path | None:
    """None if there are no checkpoints. It is an error if all are damaged."""
    faults = []
    for path in checkpoints_in(folder):
        try:
            read_state(path, "meta")
            if to_resume and optimizer_path(path).exists():
                read_state(optimizer_path(path), "meta")
        except DataError as error:
            faults.append(error)
        else:
            for fault in faults:
                log.warning("%s Using the checkpoint before, %s.", fault, path.name)
            return path
    if faults:
        raise DataError(f"{faults[0]} No earlier checkpoint can be used. Restore one, or start a new run.")
    return None


def read_state(path: Path, device: str = "cpu") -> dict[str, Any]:
    """`torch.load` alone would not notice a changed byte. On the `meta` device, this only checks the file."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise zipfile.BadZipFile
        state = read_checkpoint(path, device)
    except (zipfile.BadZipFile, DataError, EOFError, ValueError, RuntimeError) as error:
        raise DataError(f"{path} is damaged, or ns-train did not write it.") from error
    if state.get("version") != VERSION:
        raise DataError(f"{path} is not of format version {VERSION}, and may need a newer nerfdets-ns.")
    return state


def write_checkpoint(path: Path, state: dict[str, Any], optimizer: dict[str, Any] | None, *, kept: int | None) -> None:
    """The checkpoint appears last and whole, so a crash at any moment leaves a run that resumes.

    `kept` checkpoints stay, this one included. With None, all do.
    """
    for target, contents in ((optimizer_path(path), optimizer), (path, state)):
        if contents is None:
            continue
        # Nerfstudio takes every name in its folder for a step, so the unfinished file lies outside it.
        with atomic_path(target, scratch=path.parent.parent) as partial:
            try:
                torch.save({"version": VERSION, **contents}, partial)
            except RuntimeError as error:
                raise DataError(f"{target} could not be written. Free some space, and resume the run.") from error
    staying = [one.name for one in checkpoints_in(path.parent) if one.name <= path.name][:kept]
    for other in () if kept is None else (*checkpoints_in(path.parent), *checkpoints_in(optimizer_path(path).parent)):
        if other.name not in staying:
            other.unlink()
