"""Surfaces: two colours, blended by one of a few grey patterns that tile."""

import colorsys
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from jaxtyping import Float, UInt8
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

Color = tuple[float, float, float]

TILE_PIXELS = 128


@dataclass(frozen=True)
class Material:
    color: Color
    """RGB, from 0 to 1. What glows is brighter than 1."""
    accent: Color
    """The colour where the pattern is 1."""
    pattern: str = "clouds"
    tile_metres: float = 1.0
    picture: UInt8[np.ndarray, "rows columns 3"] | None = field(default=None, compare=False)
    """Takes the pattern's place. This and the rest show in furnished rooms only."""
    gloss: float = 0.0
    """From matt, 0, to polished, 1."""
    metal: float = 0.0
    """The share of light that it mirrors in its own colour."""
    clear: bool = False
    glow: float = 0.0


@cache
def patterns() -> dict[str, Float[np.ndarray, "tile tile"]]:
    rng = np.random.default_rng(0)
    v, u = np.mgrid[:TILE_PIXELS, :TILE_PIXELS] / TILE_PIXELS

    def noise(across: float, along: float) -> np.ndarray:
        smooth = gaussian_filter(rng.normal(size=u.shape), (across, along), mode="wrap")
        return 0.5 + 0.2 * (smooth - smooth.mean()) / smooth.std()

    def bands(position: np.ndarray, count: int) -> np.ndarray:
        return np.clip(0.5 + 2 * np.sin(2 * np.pi * count * position), 0, 1)

    row = (v * 12).astype(int)
    along_plank = 2 * ((u + rng.random(12)[row]) % 1)
    plank_tone = rng.random((12, 2))[row, along_plank.astype(int)]
    joints = (v * 12 % 1 < 0.09) | (along_plank % 1 < 0.016)
    made = {
        "clouds": noise(9, 9),
        "grain": 0.6 * noise(1, 14) + 0.4 * noise(4, 25),
        "weave": 0.6 * noise(1, 1) + 0.4 * noise(7, 7),
        "stripes": 0.8 * bands(u, 4) + 0.2 * noise(1, 1),
        "plaid": 0.4 * (bands(u, 3) + bands(v, 3)) + 0.2 * noise(1, 1),
        "diamonds": 0.8 * bands(abs(u * 2 % 1 - 0.5) + abs(v * 2 % 1 - 0.5), 2) + 0.2 * noise(1, 1),
        "blots": bands(noise(11, 11), 1),
        "planks": np.maximum(0.45 * plank_tone + 0.5 * noise(0.7, 9), 0.9 * joints),
        "tiles": np.maximum(0.45 * noise(4, 4), (u * 4 % 1 < 0.03) | (v * 4 % 1 < 0.03)),
    }
    return {name: pattern.clip(0, 1).astype(np.float32) for name, pattern in made.items()}


def plain(color: Color, contrast: float = 0.05, pattern: str = "clouds", tile_metres: float = 1.0) -> Material:
    """One colour, which the pattern darkens."""
    red, green, blue = (channel * (1 - contrast) for channel in color)
    return Material(color, (red, green, blue), pattern, tile_metres)


def wood(rng: Generator, pattern: str = "grain", tile_metres: float = 0.9) -> Material:
    value = rng.uniform(0.42, 0.95)
    color = colorsys.hsv_to_rgb(rng.uniform(0.05, 0.07) + 0.035 * value, rng.uniform(0.6, 0.8) - 0.35 * value, value)
    return plain(color, 0.42, pattern, tile_metres)


def paint(rng: Generator) -> Material:
    return plain(_tint(rng, (0, 0.07), (0.78, 0.9)) if rng.random() < 0.55 else _tint(rng, (0.05, 0.4), (0.25, 0.8)))


def board(rng: Generator) -> Material:
    """What tables and cupboards are made of."""
    return wood(rng) if rng.random() < 0.62 else paint(rng)


def metal(rng: Generator) -> Material:
    return plain(_tint(rng, (0, 0.06), (0.12, 0.25) if rng.random() < 0.5 else (0.6, 0.85)), 0.15, "grain")


def enamel(rng: Generator) -> Material:
    """White goods: mostly white or brushed steel."""
    return pick(rng, plain(_tint(rng, (0, 0.04), (0.82, 0.92))), plain((0.76, 0.78, 0.81), 0.2, "grain"), paint(rng))


def fabric(rng: Generator) -> Material:
    return plain(_tint(rng, (0.03, 0.55), (0.35, 0.85)), 0.28, "weave", 0.9)


def linen(rng: Generator) -> Material:
    return plain(_tint(rng, (0, 0.1), (0.8, 0.9)), 0.1, "weave")


def printed(rng: Generator) -> Material:
    """Cloth for blankets, cushions and rugs."""
    pattern = pick(rng, "weave", "stripes", "plaid", "diamonds", "blots")
    dark, light = _tint(rng, (0.2, 0.6), (0.35, 0.75)), _tint(rng, (0.03, 0.3), (0.6, 0.9))
    return Material(dark, light, pattern, rng.uniform(0.6, 1.3))


def vivid(rng: Generator) -> Material:
    """Books, crockery and pictures."""
    return plain(_tint(rng, (0.1, 0.7), (0.35, 0.95)), 0.15)


def flooring(rng: Generator) -> Material:
    planks = wood(rng, "planks", rng.uniform(1.8, 2.6))
    tiles = plain(_tint(rng, (0, 0.12), (0.55, 0.92)), 0.35, "tiles", rng.uniform(1.3, 2.2))
    return pick(rng, planks, planks, tiles, plain(_tint(rng, (0.03, 0.2), (0.5, 0.85)), 0.3, "weave", 1.5))


def wallpaper(rng: Generator) -> Material:
    pattern = pick(rng, "clouds", "weave", "weave", "stripes", "diamonds")
    return plain(_tint(rng, (0.02, 0.22), (0.8, 0.98)), rng.uniform(0.05, 0.1), pattern, rng.uniform(0.9, 1.6))


def _tint(rng: Generator, saturation: tuple[float, float], value: tuple[float, float]) -> Color:
    # Homes are mostly warm or blue-green, and seldom purple.
    hue = rng.normal(0.08 if rng.random() < 0.55 else 0.53, 0.08) % 1
    return colorsys.hsv_to_rgb(hue, rng.uniform(*saturation), rng.uniform(*value))


def pick[T](rng: Generator, *options: T) -> T:
    return options[rng.integers(len(options))]
