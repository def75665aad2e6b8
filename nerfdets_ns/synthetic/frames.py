"""Frames that are rendered when they are asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import torch
from jaxtyping import Float, UInt8

from nerfdets_ns.geometry.cameras import Cameras, image_rays

Shot = tuple[UInt8[np.ndarray, "height width 3"], Float[np.ndarray, "height width"]]
Shoot = Callable[[int, Float[np.ndarray, "3"], Float[np.ndarray, "3 height width"]], Shot]
"""From a frame's index, its camera's position and its rays' directions to its colour and depth."""


@dataclass(frozen=True, eq=False)
class RenderedFrames:
    cameras: Cameras
    """All with the same intrinsics."""
    prepare: Callable[[], Shoot]

    @property
    def names(self) -> list[str]:
        return [f"frame_{index:04d}" for index in range(len(self.cameras))]

    @property
    def has_depth(self) -> bool:
        return True

    def color(self, index: int) -> UInt8[np.ndarray, "height width 3"]:
        return self._render(index)[0].copy()

    def halved(self, index: int) -> None:
        return None

    def depth(self, index: int) -> Float[np.ndarray, "height width"]:
        return self._render(index)[1].copy()

    def __reduce__(self) -> tuple:
        # Embree's scene cannot be pickled, and is soon made again.
        return RenderedFrames, (self.cameras, self.prepare)

    @cached_property
    def _render(self) -> Callable[[int], Shot]:
        """It remembers its last answer."""
        shoot, cameras = self.prepare(), self.cameras.to(torch.float32)
        poses = cameras.world_from_camera.numpy()
        unturned = replace(cameras[:1], world_from_camera=torch.eye(4)[None])
        directions = image_rays(unturned).directions.T.contiguous().numpy()

        @lru_cache(maxsize=1)
        def render(index: int) -> Shot:
            turned = np.einsum("wc,cr->wr", poses[index, :3, :3], directions)
            return shoot(index, poses[index, :3, 3], turned.reshape(3, cameras.height, cameras.width))

        return render
