"""A detector to and from a file."""

from dataclasses import asdict, dataclass
from pathlib import Path

from nerfdets_ns.detection.config import DetectorConfig
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.released_weights import convert_released
from nerfdets_ns.formats.scannet_labels import CLASSES as SCANNET_CLASSES
from nerfdets_ns.formats.weights import StoredWeights, built_from, find_weights, read_weights, write_weights

TASK = "detection"


@dataclass(frozen=True)
class Description:
    """What it takes to build the detector that a set of weights belongs to."""

    architecture: DetectorConfig
    classes: tuple[str, ...]
    oriented: bool


def save_detector(detector: Detector, path: Path) -> None:
    description = Description(detector.config, detector.classes, detector.oriented)
    write_weights(path, detector.state_dict(), {"task": TASK, **asdict(description)})


def load_detector(weights: Path) -> Detector:
    """From a run's folder or `config.yml`, an exported file, or a released NeRF-Det checkpoint. In eval mode."""
    return detector_from(read_weights(find_weights(weights)))


def detector_from(stored: StoredWeights) -> Detector:
    described, tensors = stored.described(TASK, Description), stored.tensors
    if described is None:
        config, tensors = convert_released(tensors)
        described = Description(config, SCANNET_CLASSES, oriented=False)
    return built_from(
        lambda: Detector(described.architecture, described.classes, described.oriented), tensors, stored.path
    )
