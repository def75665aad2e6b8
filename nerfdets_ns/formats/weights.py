"""Weights files. Reading one never runs code from it."""

import json
import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.messages import DataError

VERSION = 1
RUN_WEIGHTS = "weights.safetensors"
METADATA_KEY = "nerfdets-ns"

# What MMEngine pickles beside the weights: logged values and settings.
_BYSTANDERS = (
    "builtins.getattr",
    "mmengine.config.config.ConfigDict",
    "mmengine.logging.history_buffer.HistoryBuffer",
    *(f"mmengine.logging.history_buffer.{name}" for name in ("min", "max", "mean", "current")),
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
    "numpy.dtype",
    "numpy.ndarray",
)


class _Ignored:
    """Stands in for an object that a checkpoint holds and that we have no use for."""

    def __init__(self, *arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


def find_weights(path: Path) -> Path:
    """The weights file of a run's folder or `config.yml`. Any other file is taken to be one itself."""
    if not path.exists():
        raise DataError(f"{path} does not exist. Give a run's folder, a .safetensors file or a NeRF-Det checkpoint.")
    if path.is_file() and path.suffix.lower() not in (".yml", ".yaml"):
        return path
    folder = path if path.is_dir() else path.parent
    if (folder / RUN_WEIGHTS).is_file():
        return folder / RUN_WEIGHTS
    runs = sorted(folder.glob(f"*/{RUN_WEIGHTS}"))
    remedy = f"Did you mean {runs[-1].parent}?" if runs else "Give the folder of a run that has saved a checkpoint."
    raise DataError(f"{folder} holds no {RUN_WEIGHTS}. {remedy}")


def write_weights(path: Path, tensors: dict[str, Tensor], description: dict[str, Any]) -> None:
    metadata = {METADATA_KEY: json.dumps({"version": VERSION, **description})}
    with atomic_path(path) as partial:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, partial, metadata)


def read_weights(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors of one of our files, and the description that was stored with them."""
    try:
        with safe_open(path, framework="pt") as file:
            description = json.loads((file.metadata() or {})[METADATA_KEY])
            if description["version"] > VERSION:
                raise DataError(f"{path} has format version {description['version']}. Upgrade nerfdets-ns to read it.")
            return {name: file.get_tensor(name) for name in file.keys()}, description  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DataError(f"{path} is damaged, or nerfdets-ns did not write it. Copy or export it again.") from error


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A file that `torch.save` wrote, as far as it holds tensors and plain values."""
    try:
        with torch.serialization.safe_globals([(_Ignored, name) for name in _BYSTANDERS]):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        raise DataError(
            f"{path} is damaged, is not a checkpoint, or holds objects whose loading would run code. Download it again."
        ) from error
    if not isinstance(checkpoint, dict):
        raise DataError(f"{path} holds no named weights. Give a checkpoint that training wrote.")
    return checkpoint
