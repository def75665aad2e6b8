"""Weights files. Reading one never runs code from it."""

import json
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.messages import DataError

VERSION = 1
RUN_WEIGHTS = "weights.safetensors"
WEIGHTS_FOLDER = Path(__file__).parents[1] / "weights"
"""Of the weights that ship with the package."""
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
        raise DataError(f"{path} does not exist. Give a run's folder, a .safetensors file or a released checkpoint.")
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
        partial.touch()
        usual_mode = partial.stat().st_mode  # safetensors would leave the file readable by its owner alone.
        try:
            save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, partial, metadata)
        except SafetensorError as error:
            raise DataError(f"{path} could not be written. Check the folder's permissions and free space.") from error
        partial.chmod(usual_mode)


@dataclass(frozen=True)
class StoredWeights:
    path: Path
    tensors: dict[str, Tensor]
    description: dict[str, Any] | None
    """None for a released checkpoint, which has none."""

    @property
    def task(self) -> str:
        if self.description is not None:
            return str(self.description.get("task"))
        return "sparse view" if any(name.startswith("mlp_coarse.") for name in self.tensors) else "detection"

    @property
    def design(self) -> str | None:
        """Which of a task's networks they belong to."""
        return (self.description or {}).get("design")

    def described[Form](self, task: str, form: type[Form]) -> Form | None:
        """The description as a dataclass, if there is one. The weights must be for this task."""
        import msgspec

        if self.task != task:
            raise DataError(f"{self.path} holds weights for {self.task}, and this needs weights for {task}.")
        try:
            return None if self.description is None else msgspec.convert(self.description, form)
        except (msgspec.ValidationError, DataError, UnicodeError, ArithmeticError) as error:
            raise DataError(f"{self.path} does not describe its network ({error}). Export it again.") from error


def read_weights(path: Path) -> StoredWeights:
    """One of our files, or a released checkpoint."""
    if path.suffix.lower() != ".safetensors":
        checkpoint = read_checkpoint(path)
        tensors = checkpoint.get("state_dict", checkpoint)
        if not isinstance(tensors, dict) or not all(isinstance(tensor, Tensor) for tensor in tensors.values()):
            raise DataError(
                f"{path} is no checkpoint of NeRF-Det or pixelNeRF. For a run of ns-train, give its folder."
            )
        return StoredWeights(path, {str(name).removeprefix("module."): value for name, value in tensors.items()}, None)
    try:
        with safe_open(path, framework="pt") as file:
            description = json.loads((file.metadata() or {})[METADATA_KEY])
            if description["version"] > VERSION:
                raise DataError(f"{path} has format version {description['version']}. Upgrade nerfdets-ns to read it.")
            return StoredWeights(path, {name: file.get_tensor(name) for name in file.keys()}, description)  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise DataError(f"{path} is damaged, or nerfdets-ns did not write it. Copy or export it again.") from error


def read_checkpoint(path: Path, device: str = "cpu") -> dict[str, Any]:
    """A file that `torch.save` wrote, as far as it holds tensors and plain values."""
    try:
        with torch.serialization.safe_globals([(_Ignored, name) for name in _BYSTANDERS]):
            checkpoint = torch.load(path, map_location=device, weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        raise DataError(
            f"{path} is damaged, is not a checkpoint, or holds objects whose loading would run code. Download it again."
        ) from error
    if not isinstance(checkpoint, dict):
        raise DataError(f"{path} holds no named weights. Give a checkpoint that training wrote.")
    return checkpoint


def built_from[Network: nn.Module](build: Callable[[], Network], tensors: dict[str, Tensor], source: Path) -> Network:
    """The network in eval mode. The tensors become its weights, so there is never a second copy of them."""
    try:
        with torch.device("meta"):
            network = build()
    except (RuntimeError, TypeError, ValueError, ArithmeticError) as error:
        raise DataError(f"{source} describes a network that cannot be built. Export it again.") from error
    require_fit(network, tensors, source)
    types = {name: tensor.dtype for name, tensor in network.state_dict().items()}
    network.load_state_dict({name: tensor.to(types[name]) for name, tensor in tensors.items()}, assign=True)
    return network.eval()


def require_fit(network: nn.Module, tensors: dict[str, Tensor], source: Path | str) -> None:
    """Every weight must be there, finite and of the right shape, and there must be nothing else."""
    expected = network.state_dict()
    shared = [name for name in expected if name in tensors]
    faults = {
        "missing": [name for name in expected if name not in tensors],
        "unknown": [name for name in tensors if name not in expected],
        "of another shape": [name for name in shared if tensors[name].shape != expected[name].shape],
        "not finite": [name for name in shared if not tensors[name].sum().isfinite()],
    }
    found = [f"{len(names)} {fault}, such as {names[0]}" for fault, names in faults.items() if names]
    if found:
        raise DataError(
            f"{source}: the weights do not fit the network ({'; '.join(found)}). "
            "Use the weights, settings and data of one and the same run."
        )
