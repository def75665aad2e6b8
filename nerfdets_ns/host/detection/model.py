"""The detector as a Nerfstudio model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tyro
from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.detection.config import DetectorConfig
from nerfdets_ns.detection.fast.config import FastConfig
from nerfdets_ns.detection.storage import build_detector
from nerfdets_ns.geometry.cameras import Rays
from nerfdets_ns.host.model import HostedModel, HostedModelConfig
from nerfdets_ns.scene import Views


@dataclass
class DetectionModelConfig(HostedModelConfig):
    """The detector."""

    _target: type = field(default_factory=lambda: DetectionModel)
    detector: DetectorConfig = field(default_factory=DetectorConfig)
    start_from: Path | None = None
    """Weights of the same method to go on from. What they know of the data's classes is kept, and others are added."""
    classes: tyro.conf.Suppress[tuple[str, ...]] = ()
    """Taken from the data when a run starts, like `oriented`."""
    oriented: tyro.conf.Suppress[bool] = False


@dataclass
class FastModelConfig(DetectionModelConfig):
    """The detector."""

    detector: FastConfig = field(default_factory=FastConfig)
    pretrained: bool = True
    """Start from the shipped weights, unless others are named. The frozen backbone is pretrained in any case."""


class DetectionModel(HostedModel):
    def __init__(self, config: DetectionModelConfig, load_shown: Callable[[], Views]) -> None:
        detector = build_detector(config.detector, config.classes, config.oriented)
        super().__init__(config, detector.bounds)
        self.detector, self.load_shown = detector, load_shown
        self.encoded: Any = None
        self.cutaway: Float[Tensor, "2 3"] | None = None
        """The block of the room that a camera outside it sees."""

    def render(self, rays: Rays) -> tuple[Tensor, Tensor, Tensor]:
        if self.encoded is None:
            self.encoded = self.detector.encode(self.load_shown())
        eye, block = rays.origins[0].cpu(), self.cutaway
        outside = block is not None and bool(((eye < block[0]) | (eye > block[1])).any())
        color, depth, opacity, _ = self.detector.render(self.encoded, rays, block if outside else None)
        return color, depth, opacity
