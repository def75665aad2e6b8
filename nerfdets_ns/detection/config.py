"""The detector's settings, and the methods as presets of them."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from nerfdets_ns.data.examples import Sampling
from nerfdets_ns.data.frames import ImageSize
from nerfdets_ns.detection.fast.config import TRAINING_VIEWS, FastConfig
from nerfdets_ns.fit import Recipe
from nerfdets_ns.messages import require_settings
from nerfdets_ns.ops.resnet import ResNetName

MAX_GRID_POINTS = 2**22
MAX_IMAGE_SIDE = 4096


@dataclass(frozen=True)
class FieldConfig:
    """The NeRF field, which gives the opacity that weighs the volume."""

    released: bool = False
    """Use NeRF-Det's field with the oddities that its weights were trained with."""
    feature_width: int = 32
    """Channels of the image features that it reads."""
    width: int = 256
    """Of its MLP."""
    layers: int = 4
    """Of its MLP."""
    position_octaves: int = 10
    """Frequencies in a point's encoding."""
    direction_octaves: int = 4
    """Frequencies in the encoding of a ray's direction."""
    samples: int = 64
    """Samples along a ray."""
    near: float = 0.2
    """The depth at which rays start, in metres."""
    far: float = 8.0
    """The depth at which they end."""


@dataclass(frozen=True)
class DetectorConfig:
    """The architecture. The defaults are NeRF-DetS."""

    fusion: Literal["weighted", "mean", "released"] = "weighted"
    """How the views that see a point are combined. `released` is NeRF-Det's mean of the nearest features."""
    fusion_heads: int = 8
    """Each weighs the views for its own share of the channels."""
    distance_width: int = 32
    """Channels in the encoding of a point's distance to the camera."""
    offset_stages: int = 2
    """How many times the grid is sampled again, at predicted offsets."""
    max_offset: float = 2.0
    """The farthest that a point may move along an axis, in cells. With 0, every stage samples the same points."""
    grid: tuple[int, int, int] = (40, 40, 16)
    """Points along x, y and z. Each is a multiple of 4."""
    grid_extent: tuple[float, float, float] = (6.4, 6.4, 3.2)
    """The grid's size in metres."""
    grid_center: tuple[float, float, float] = (0.0, 0.0, 0.5)
    """In metres, once the room is placed."""
    images: ImageSize = ImageSize()
    views: int = 100
    """The views of a room that detection uses, evenly spread."""
    backbone: Literal[ResNetName, "dinov2"] = "resnet50"
    """`dinov2` is frozen, and training caches its features."""
    backbone_stages: int = 4
    """How many of the ResNet's four stages are used."""
    frozen_stages: int = 1
    """How many of those keep their ImageNet weights."""
    width: int = 256
    """Channels of the feature maps and of the volume."""
    head_width: int = 128
    """Channels that the 3D U-Net gives the head."""
    field: FieldConfig = FieldConfig()
    nms_iou: float = 0.25
    """A box is dropped if it overlaps a better one of its class by more than this."""

    def __post_init__(self) -> None:
        rules = {
            "the grid's sides must be multiples of 4, with a side of 8 or more": min(self.grid) >= 4
            and max(self.grid) >= 8
            and all(side % 4 == 0 for side in self.grid),
            f"the grid may have {MAX_GRID_POINTS} points at most": math.prod(self.grid) <= MAX_GRID_POINTS,
            "the grid's extent must be positive": min(self.grid_extent) > 0,
            "the fusion heads must divide the width": self.fusion_heads > 0 and self.width % self.fusion_heads == 0,
            "the backbone has 1 to 4 stages": 1 <= self.backbone_stages <= 4,
            "there may be 0 to 8 offset stages": 0 <= self.offset_stages <= 8,
            "the field has 1 to 32 layers": 1 <= self.field.layers <= 32,
            "a ray has 16 to 1024 samples": 16 <= self.field.samples <= 1024,
            "detection needs at least one view": self.views >= 1,
            f"the images' sides must be from 16 to {MAX_IMAGE_SIDE}, the short one first": (
                16 <= self.images.short_side <= self.images.long_side <= MAX_IMAGE_SIDE
            ),
        }
        require_settings(rules)

    @property
    def caches_features(self) -> bool:
        return self.backbone == "dinov2"


@dataclass(frozen=True)
class Method[Architecture: (DetectorConfig, FastConfig)]:
    """An architecture and the way that it is trained."""

    detector: Architecture
    sampling: Sampling
    recipe: Recipe
    steps: int | None = None
    """The length of training, where it is not the sampling's number of epochs."""


NERFDETS = Method(DetectorConfig(), Sampling(), Recipe())

NERFDET = Method(
    DetectorConfig(
        fusion="released", offset_stages=0, images=ImageSize(released=True), field=FieldConfig(released=True)
    ),
    Sampling(flip=False, ray_shift=0.5, epochs=12),
    Recipe(drops=(8 / 12, 11 / 12)),
)

NERFDETS_TINY = Method(
    replace(
        DetectorConfig(),
        distance_width=8,
        fusion_heads=4,
        grid=(28, 28, 8),
        grid_extent=(6.4, 6.4, 2.4),
        grid_center=(0.0, 0.0, 1.3),
        images=ImageSize(128, 96),
        views=40,
        backbone="resnet18",
        backbone_stages=3,
        frozen_stages=3,
        width=32,
        head_width=32,
        field=FieldConfig(
            feature_width=8, width=32, layers=2, position_octaves=4, direction_octaves=1, samples=32, far=6.0
        ),
    ),
    Sampling(source_views=16, target_views=2, rays=128, ray_border=4, grid_jitter=0.15, rooms_per_step=1),
    Recipe(
        learning_rate=3e-3, offset_rate_factor=0.1, weight_decay=0.01, max_gradient_norm=10, decay="cosine", warmup=0.03
    ),
    steps=1500,
)

NERFDETS_FAST = Method(
    FastConfig(),
    Sampling(
        source_views=TRAINING_VIEWS, target_views=0, rays=1, flip=False, grid_jitter=0, max_frames=100, rooms_per_step=2
    ),
    Recipe(
        learning_rate=1e-3,
        weight_decay=0.1,
        max_gradient_norm=5,
        decay="linear",
        warmup=0.02,
        optimizer="muon",
        side_by_side=True,
    ),
)
