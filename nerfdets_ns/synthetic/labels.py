"""The colours and printed labels of things from a shop."""

import colorsys
import string

import cv2
import numpy as np
from numpy.random import Generator

from nerfdets_ns.synthetic.materials import Color, Material, patterns, pick, plain
from nerfdets_ns.synthetic.models import Picture

LABEL_PIXELS = 256


def color(rng: Generator) -> Color:
    """Of any hue: mostly strong, and sometimes muted, near white or near black."""
    strong, muted = ((0.65, 0.45), (1, 0.95)), ((0.2, 0.3), (0.7, 0.85))
    light, dark = ((0, 0.7), (0.15, 1)), ((0, 0.07), (0.7, 0.25))
    saturation, value = rng.uniform(*pick(rng, strong, strong, strong, muted, light, dark))
    return colorsys.hsv_to_rgb(pick(rng, rng.random(), rng.normal(0.07, 0.07) % 1), saturation, value)


def plastic(rng: Generator) -> Material:
    return plain(color(rng), rng.uniform(0.05, 0.3))


def glaze(rng: Generator) -> Material:
    """Plain, or in a pattern of two colours."""
    return pick(rng, plastic(rng), Material(color(rng), color(rng), pick(rng, *patterns()), rng.uniform(1, 3)))


def swatch(material: Material) -> Picture:
    """One tile of the material."""
    blend = patterns()[material.pattern][..., None]
    return cv2.convertScaleAbs(material.color + blend * np.subtract(material.accent, material.color), alpha=255)


def label(rng: Generator, panels: int) -> Picture:
    """Square panels side by side in one livery: stripes, blocks, a picture, a name and small print."""
    inks = [[255 * channel for channel in color(rng)] for _ in range(4)]
    paper = np.full((LABEL_PIXELS, LABEL_PIXELS, 3), inks[0], np.uint8)
    for top, height in rng.integers([-20, 6], [LABEL_PIXELS, 90], (rng.integers(4), 2)):
        paper[max(top, 0) : max(top + height, 0)] = pick(rng, *inks[1:])
    return np.hstack([_panel(rng, paper.copy(), inks) for _ in range(panels)])


def _panel(rng: Generator, panel: Picture, inks: list[list[float]]) -> Picture:
    def write(letters: int, x: int, y: int, scale: float, ink: list[float]) -> None:
        text = "".join(rng.choice(list(string.ascii_letters + "    "), letters))
        cv2.putText(panel, text, (x, y), cv2.FONT_HERSHEY_DUPLEX, scale, ink, round(0.3 + 2 * scale), cv2.LINE_AA)

    for x, y, width, height in rng.integers([0, 0, 20, 15], [180, 200, 160, 90], (rng.integers(4), 4)).tolist():
        if rng.random() < 0.5:
            panel[y : y + height, x : x + width] = pick(rng, *inks)
        else:
            cv2.ellipse(panel, (x + 40, y + 30), (width // 2, height // 2), 0, 0, 360, pick(rng, *inks), cv2.FILLED)
    x, y = rng.integers(10, 110, 2).tolist()
    if rng.random() < 0.5:
        photo = swatch(Material(color(rng), color(rng), pick(rng, "blots", "clouds", "weave")))
        panel[y : y + len(photo), x : x + len(photo)] = photo
    else:
        ink = pick(rng, *inks[1:], [20.0] * 3)
        for row in range(y, y + rng.integers(40, 140), 12):
            write(int(rng.integers(12, 26)), x // 2, row, 0.4, ink)
    write(int(rng.integers(3, 8)), x // 3, int(rng.integers(50, 240)), rng.uniform(1, 2.2), pick(rng, *inks[1:]))
    return panel
