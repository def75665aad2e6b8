"""Photos and cameras that are already in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import UInt8


@dataclass(frozen=True)
class ArrayFrames:
    photos: Sequence[UInt8[np.ndarray, "height width 3"]]

    @property
    def names(self) -> list[str]:
        return [f"frame_{index:04d}" for index in range(len(self.photos))]

    @property
    def has_depth(self) -> bool:
        return False

    def color(self, index: int) -> UInt8[np.ndarray, "height width 3"]:
        return self.photos[index]

    def depth(self, index: int) -> None:
        return None
