"""A detector to and from a file."""

from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from nerfdets_ns.detection.config import DetectorConfig
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.released_weights import convert_released
from nerfdets_ns.formats.scannet_labels import CLASSES as SCANNET_CLASSES
from nerfdets_ns.formats.weights import find_weights, read_checkpoint, read_weights, write_weights
from nerfdets_ns.messages import DataError


@dataclass(frozen=True)
class Description:
    """What it takes to build the detector that a set of weights belongs to."""

    architecture: DetectorConfig
    classes: tuple[str, ...]
    oriented: bool


def save_detector(detector: Detector, path: Path) -> None:
    description = Description(detector.config, detector.classes, detector.oriented)
    write_weights(path, detector.state_dict(), {"task": "detection", **asdict(description)})


def load_detector(weights: Path) -> Detector:
    """From a run's folder or `config.yml`, an exported file, or a released NeRF-Det checkpoint. In eval mode."""
    path = find_weights(weights)
    description, tensors = _read_ours(path) if path.suffix.lower() == ".safetensors" else _read_released(path)
    # The file's tensors become the weights, so there is never a second copy of them.
    with torch.device("meta"):
        detector = Detector(description.architecture, description.classes, description.oriented)
    require_fit(detector, tensors, path)
    types = {name: tensor.dtype for name, tensor in detector.state_dict().items()}
    detector.load_state_dict({name: tensor.to(types[name]) for name, tensor in tensors.items()}, assign=True)
    return detector.eval()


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
            f"{source}: the weights do not fit the detector ({'; '.join(found)}). "
            "Use the weights, settings and data of one and the same run."
        )


def _read_ours(path: Path) -> tuple[Description, dict[str, Tensor]]:
    import msgspec

    tensors, description = read_weights(path)
    try:
        return msgspec.convert(description, Description), tensors
    except (msgspec.ValidationError, DataError) as error:
        raise DataError(f"{path} does not describe a detector ({error}). Export it again.") from error


def _read_released(path: Path) -> tuple[Description, dict[str, Tensor]]:
    checkpoint = read_checkpoint(path)
    released = checkpoint.get("state_dict", checkpoint)
    if not isinstance(released, dict) or not all(isinstance(tensor, Tensor) for tensor in released.values()):
        raise DataError(f"{path} is not a NeRF-Det checkpoint. For a run of ns-train, give the run's folder.")
    config, tensors = convert_released(released)
    return Description(config, SCANNET_CLASSES, oriented=False), tensors
