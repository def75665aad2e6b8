"""One colour a class, the same in every picture and viewer."""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from nerfdets_ns.geometry.boxes import Boxes

# Bright enough for dark text, and ordered so that any first few are far apart.
PALETTE = (
    (255, 82, 82), (64, 156, 255), (60, 214, 92), (255, 214, 10), (200, 110, 255), (255, 145, 20),
    (30, 225, 230), (255, 110, 200), (190, 245, 60), (20, 165, 145), (190, 130, 80), (175, 190, 255),
    (255, 190, 160), (150, 160, 30), (170, 255, 205), (130, 115, 240), (215, 75, 135), (255, 245, 170),
    (110, 155, 180), (245, 200, 250), (225, 225, 225), (150, 140, 135),
)  # fmt: skip
MAX_COLORS = 48
LUMA, MIN_LUMA = (0.3, 0.59, 0.11), 115


def class_color(name: str, classes: Sequence[str]) -> tuple[int, int, int]:
    """RGB. Colours repeat after `MAX_COLORS` classes."""
    index = classes.index(name) % MAX_COLORS
    return PALETTE[index] if index < len(PALETTE) else _colors()[index]


@cache
def _colors() -> list[tuple[int, int, int]]:
    """The palette, and then again and again the bright colour that looks least like all before it."""
    from skimage.color import deltaE_ciede2000, rgb2lab

    colors: list[tuple[int, int, int]] = list(PALETTE)
    spare = np.array([color for color in product(range(0, 256, 36), repeat=3) if np.dot(color, LUMA) > MIN_LUMA])
    while len(colors) < MAX_COLORS:
        offered, used = np.broadcast_arrays(rgb2lab(spare / 255)[:, None], rgb2lab(np.array(colors) / 255))
        colors.append(tuple(spare[deltaE_ciede2000(offered, used).min(1).argmax()].tolist()))
    return colors


def box_colors(boxes: Boxes, classes: Sequence[str]) -> list[tuple[int, int, int]]:
    return [class_color(classes[int(label)], classes) for label in boxes.label]
