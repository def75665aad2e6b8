"""The settings of `nerfdets-fast`."""

from dataclasses import dataclass
from typing import ClassVar

from nerfdets_ns.data.frames import ImageSize
from nerfdets_ns.messages import require_settings

FUSION_HEADS = 4
TRAINING_VIEWS = 30


@dataclass(frozen=True)
class FastConfig:
    """The architecture."""

    images: ImageSize = ImageSize(224, 168)
    views: int = 56
    """The views that detection uses for a room of the usual size. A larger floor gets more."""
    image_width: int = 96
    """Channels of the 2D network."""
    sweeps: tuple[float, ...] = (0.6, 0.3)
    """How far each search for matches reaches from the depth so far, in log depth."""
    neighbors: int = 6
    """The other views that each view is matched with."""
    point_width: int = 64
    """Channels of a point on a surface."""
    cell: float = 0.16
    """The side of the finest cells, in metres."""
    volume_width: int = 32
    """Channels of the finest volume. Each of the two coarser ones has twice as many."""
    head_width: int = 128
    """Of the MLPs that vote for boxes and mend them."""
    caches_features: ClassVar[bool] = True

    def __post_init__(self) -> None:
        widths = (self.image_width, self.point_width, self.volume_width, self.head_width)
        require_settings({
            "the images' sides must be from 28 to 1024, the short one first":
                28 <= self.images.short_side <= self.images.long_side <= 1024,
            "detection needs at least one view and one neighbour": min(self.views, self.neighbors) >= 1,
            "there may be up to 8 sweeps": len(self.sweeps) <= 8,
            "a cell is from 0.05 to 1 m": 0.05 <= self.cell <= 1,
            "widths are multiples of 8, up to 1024": all(0 < width <= 1024 and width % 8 == 0 for width in widths),
        })  # fmt: skip
