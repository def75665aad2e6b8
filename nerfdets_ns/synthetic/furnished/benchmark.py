"""The furnished-rooms benchmark: three seeded sets of rooms."""

from dataclasses import dataclass
from typing import Literal

from nerfdets_ns.synthetic.furnished.library import Side

PartName = Literal["train", "dev", "val"]


@dataclass(frozen=True)
class Part:
    seed: int
    count: int
    frames: int
    side: Side | None = None
    """Whose furniture it takes. None is everyone's."""


FURNISHED_ROOMS: dict[PartName, Part] = {
    "train": Part(seed=101, count=360, frames=36, side="train"),
    "dev": Part(seed=102, count=20, frames=60, side="train"),
    "val": Part(seed=103, count=100, frames=60, side="val"),
}
