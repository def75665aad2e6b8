"""Lenses with distortion, as Nerfstudio models them, and the pinhole images that stand in for theirs."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np
from jaxtyping import Float, Shaped

ZOOMS = np.geomspace(1, 3, 111)


@dataclass(frozen=True)
class Lens:
    """In pixels, with the first pixel's centre at (0.5, 0.5)."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int
    distortion: tuple[float, ...] = (0.0,) * 6
    """k1, k2, k3, k4, p1 and p2. k4 multiplies r^8, unlike the k4 of OpenCV's rational model."""
    fisheye: bool = False

    @property
    def is_pinhole(self) -> bool:
        return not self.fisheye and not any(self.distortion)

    @cached_property
    def zoom(self) -> float:
        """The pinhole that stands in has focal lengths this many times as long: the least with no empty border."""
        if self.is_pinhole:
            return 1.0
        steps, ends = np.tile(np.linspace(0, 1, 9), 2), np.repeat([0.0, 1.0], 9)
        u, v = self.width * np.concatenate([steps, ends]), self.height * np.concatenate([ends, steps])
        u, v = self.distorted(u, v, ZOOMS[:, None])
        inside = (abs(u / self.width - 0.5) < 0.501) & (abs(v / self.height - 0.5) < 0.501)
        return float(ZOOMS[inside.all(axis=1).argmax()])

    def distorted(
        self, u: Float[np.ndarray, "*#shape"], v: Float[np.ndarray, "*#shape"], zoom: float | np.ndarray
    ) -> tuple[Float[np.ndarray, "*shape"], Float[np.ndarray, "*shape"]]:
        """Where this lens puts what a pinhole, zoomed so, puts at (u, v)."""
        x, y = (u - self.cx) / (self.fx * zoom), (v - self.cy) / (self.fy * zoom)
        if self.fisheye:
            radius = np.hypot(x, y).clip(min=1e-9)
            shrink = np.arctan(radius) / radius
            x, y = x * shrink, y * shrink
        k1, k2, k3, k4, p1, p2 = self.distortion
        r2 = x * x + y * y
        gain = 1 + r2 * (k1 + r2 * (k2 + r2 * (k3 + r2 * k4))) + 2 * (p1 * y + p2 * x)
        return self.fx * (gain * x + p2 * r2) + self.cx, self.fy * (gain * y + p1 * r2) + self.cy

    def undistort(
        self, image: Shaped[np.ndarray, "height width *channel"], interpolation: int
    ) -> Shaped[np.ndarray, "height width *channel"]:
        """The image of the pinhole that stands in. `image` may be at any resolution."""
        if self.is_pinhole:
            return image
        columns, rows = _sources(self, image.shape[1], image.shape[0])
        return cv2.remap(image, columns, rows, interpolation, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=4)
def _sources(
    lens: Lens, width: int, height: int
) -> tuple[Float[np.ndarray, "height width"], Float[np.ndarray, "height width"]]:
    across, down = lens.width / width, lens.height / height
    u, v = (np.arange(size, dtype=np.float32) + 0.5 for size in (width, height))
    u, v = lens.distorted(u * across, v[:, None] * down, lens.zoom)
    return (u / across - 0.5).astype(np.float32), (v / down - 0.5).astype(np.float32)
