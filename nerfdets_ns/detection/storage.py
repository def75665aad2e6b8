"""A detector to and from a file."""

from dataclasses import asdict, dataclass
from pathlib import Path

from nerfdets_ns.detection.config import DetectorConfig
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.fast.config import FastConfig
from nerfdets_ns.detection.fast.detector import FastDetector
from nerfdets_ns.detection.released_weights import convert_released
from nerfdets_ns.formats.scannet_labels import CLASSES as SCANNET_CLASSES
from nerfdets_ns.formats.weights import (
    WEIGHTS_FOLDER,
    StoredWeights,
    built_from,
    find_weights,
    read_weights,
    write_weights,
)

TASK = "detection"
SHIPPED_WEIGHTS = WEIGHTS_FOLDER / "nerfdets-fast.safetensors"
AnyDetector = Detector | FastDetector


@dataclass(frozen=True)
class Description:
    """What it takes to build the detector that a set of weights belongs to."""

    architecture: DetectorConfig
    classes: tuple[str, ...]
    oriented: bool


@dataclass(frozen=True)
class FastDescription(Description):
    architecture: FastConfig


def build_detector(config: DetectorConfig | FastConfig, classes: tuple[str, ...], oriented: bool) -> AnyDetector:
    if isinstance(config, FastConfig):
        return FastDetector(config, classes, oriented)
    return Detector(config, classes, oriented)


def save_detector(detector: AnyDetector, path: Path) -> None:
    design = "fast" if isinstance(detector, FastDetector) else "grid"
    described = {"architecture": asdict(detector.config), "classes": detector.classes, "oriented": detector.oriented}
    write_weights(path, detector.state_dict(), {"task": TASK, "design": design, **described})


def load_detector(weights: Path | str | None = None) -> AnyDetector:
    """From a run's folder or `config.yml`, an exported file, a released NeRF-Det checkpoint or the package."""
    return detector_from(read_weights(find_weights(Path(weights or SHIPPED_WEIGHTS))))


def detector_from(stored: StoredWeights) -> AnyDetector:
    """In eval mode."""
    described, tensors = (
        stored.described(TASK, FastDescription if stored.design == "fast" else Description),
        stored.tensors,
    )
    if described is None:
        config, tensors = convert_released(tensors)
        described = Description(config, SCANNET_CLASSES, oriented=False)
    return built_from(
        lambda: build_detector(described.architecture, described.classes, described.oriented), tensors, stored.path
    )
