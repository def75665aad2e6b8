"""The materials of real homes, drawn at random."""

import colorsys
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from nerfdets_ns.synthetic import labels, materials
from nerfdets_ns.synthetic.furnished.library import PICTURE_PIXELS, Library, square
from nerfdets_ns.synthetic.materials import Color, Material, pick, plain
from nerfdets_ns.synthetic.models import Picture

BLACK = (0.0, 0.0, 0.0)
SHADOW = plain((0.07, 0.06, 0.06))
DARK_GLASS = replace(plain((0.04, 0.04, 0.05)), gloss=1.0)
GLASS = replace(plain((0.88, 0.95, 0.93)), gloss=1.0, clear=True)
MIRROR = replace(plain((0.92, 0.94, 0.93), 0), metal=1.0, gloss=1.0)
CHROME = replace(plain((0.85, 0.85, 0.86)), metal=0.85, gloss=1.0)
CERAMIC = replace(plain((0.92, 0.92, 0.9), 0.01), gloss=0.8)
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket", "hubble_deep_field")
"""They come with scikit-image, and are CC0 or in the public domain."""


class Looks:
    def __init__(self, rng: Generator, library: Library) -> None:
        self.rng, self.library = rng, library

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def hue(self, saturation: tuple[float, float], value: tuple[float, float]) -> Color:
        rng = self.rng
        hue = pick(rng, rng.normal(0.09, 0.04), rng.normal(0.1, 0.03), rng.normal(0.56, 0.07), rng.random())
        return colorsys.hsv_to_rgb(hue % 1, rng.uniform(*saturation), rng.uniform(*value))

    def household(self) -> Color:
        """Mostly white, grey or black."""
        white, grey, black = ((0, 0.08), (0.82, 0.94)), ((0, 0.18), (0.35, 0.75)), ((0, 0.3), (0.08, 0.25))
        return self.hue(*pick(self.rng, white, white, grey, grey, black, ((0.2, 0.8), (0.25, 0.8))))

    def wood(self) -> Material:
        value = self.rng.uniform(0.2, 0.9)
        saturation = self.rng.uniform(0.5, 0.8) - 0.35 * value if self.chance(0.88) else 0.12
        color = colorsys.hsv_to_rgb(self.rng.uniform(0.035, 0.065) + 0.045 * value, saturation, value)
        return self._textured("wood", "grain", color, self.rng.uniform(0.5, 1.4), self.rng.uniform(0, 0.6))

    def paint(self) -> Material:
        return replace(plain(self.household(), 0.02), gloss=self.rng.uniform(0, 0.8))

    def white(self) -> Material:
        return replace(plain(self.hue((0, 0.08), (0.84, 0.95)), 0.01), gloss=self.rng.uniform(0.1, 0.7))

    def board(self) -> Material:
        return pick(self.rng, self.wood, self.wood, self.wood, self.paint, self.white)()

    def steel(self) -> Material:
        brushed = plain(self.hue((0, 0.06), (0.55, 0.8)), 0.1, "grain")
        return replace(brushed, metal=self.rng.uniform(0.25, 0.65), gloss=0.4)

    def metal(self) -> Material:
        return pick(self.rng, CHROME, self.steel(), replace(plain(self.hue((0, 0.2), (0.06, 0.2))), gloss=0.4))

    def enamel(self) -> Material:
        return pick(self.rng, self.white, self.white, self.white, self.steel, self.steel, self.paint)()

    def stone(self) -> Material:
        return self._textured("stone", "weave", self.household(), self.rng.uniform(0.3, 1), self.rng.uniform(0.1, 0.9))

    def cloth(self) -> Material:
        return self._textured("cloth", "weave", self.household(), self.rng.uniform(0.2, 0.7), 0)

    def leather(self) -> Material:
        color = pick(self.rng, self.hue((0, 0.4), (0.08, 0.25)), self.wood().accent, self.household())
        return replace(plain(_scaled(color, 1 / max(1, max(color) / 0.85)), 0.15), gloss=self.rng.uniform(0.3, 0.6))

    def upholstery(self) -> Material:
        return pick(self.rng, *[self.cloth] * 6, *[self.leather] * 3, self.printed)()

    def printed(self) -> Material:
        if self.chance(0.4):
            return replace(materials.printed(self.rng), tile_metres=self.rng.uniform(0.15, 0.8))
        return showing(self._from_library("print", self._shapes()), self.rng.uniform(0.25, 0.9))

    def plastic(self) -> Material:
        return replace(plain(pick(self.rng, labels.color(self.rng), self.household())), gloss=self.rng.uniform(0, 0.7))

    def tiles(self) -> Material:
        color = self.household() if self.chance(0.5) else self.hue((0, 0.2), (0.7, 0.93))
        return self._laid(self.stone(), color, pick(self.rng, (4, 4), (4, 4), (8, 4), (4, 2)), (0.4, 2.0), 0.04)

    def flooring(self, *, wet: bool) -> Material:
        if self.chance(0.65 if wet else 0.1):
            return self.tiles()
        if not wet and self.chance(0.4):
            return self._textured("cloth", "weave", self.hue((0.02, 0.35), (0.3, 0.8)), self.rng.uniform(0.4, 1.5), 0)
        wood = self.wood()
        color = wood.color if wood.picture is None else _scaled(wood.accent, 0.5)
        return self._laid(wood, color, (pick(self.rng, 8, 8, 16), 2), (1.0, 2.0), self.rng.uniform(0.03, 0.15))

    def wall(self) -> Material:
        if self.chance(0.1):
            return pick(self.rng, self.printed(), materials.wallpaper(self.rng), self.tiles())
        pale, strong = ((0, 0.22), (0.78, 0.95)), ((0.05, 0.45), (0.45, 0.85))
        return plain(self.hue(*(pale if self.chance(0.88) else strong)), self.rng.uniform(0, 0.04))

    def art(self) -> Material:
        rng = self.rng
        photo = _photographs()[rng.integers(len(PHOTOGRAPHS))]
        picture = pick(rng, photo, photo, self._from_library("art", photo), self._shapes(), labels.label(rng, 1))
        side = int(rng.integers(120, PICTURE_PIXELS + 1))
        top, left = rng.integers(PICTURE_PIXELS - side + 1, size=2)
        picture = square(picture[top : top + side, left : left + side, rng.permutation(3) if self.chance(0.4) else ...])
        return showing(picture[..., [1, 1, 1]] if self.chance(0.2) else picture)

    def _from_library(self, kind: str, otherwise: Picture) -> Picture:
        textures = self.library.textures
        return pick(self.rng, *textures[kind]) if kind in textures and self.chance(0.7) else otherwise

    def _textured(self, kind: str, pattern: str, color: Color, tile_metres: float, gloss: float) -> Material:
        """A photographed surface in this colour or, where the library has none, a generated one."""
        if kind not in self.library.textures:
            return replace(plain(color, 0.3, pattern, tile_metres), gloss=gloss)
        photo = pick(self.rng, *self.library.textures[kind])
        gain = self.rng.uniform(0.4, 1.2)
        scale = 128 * gain / max(sum(cv2.mean(photo)), 1)
        detail = cv2.transform(photo, np.tile([scale, scale, scale, 128 * (1 - gain)], (3, 1)))
        detail = cv2.transpose(detail) if self.chance(0.5) else detail
        return Material(BLACK, _scaled(color, 2), pattern, tile_metres, detail, gloss)

    def _laid(
        self, base: Material, color: Color, counts: tuple[int, int], metres: tuple[float, float], spread: float
    ) -> Material:
        """Tiles or planks: rows of pieces, each of its own tone, with joints between them."""
        rng, (rows, columns) = self.rng, counts
        v, u = np.mgrid[:PICTURE_PIXELS, :PICTURE_PIXELS]
        row = v * rows // PICTURE_PIXELS
        shifts = rng.integers(PICTURE_PIXELS, size=rows) if rows > 4 * columns - 1 else 32 * (np.arange(rows) % 2)
        u = (u + shifts[row] * (rows > columns)) % PICTURE_PIXELS
        surface = 128.0 if base.picture is None else 128 + rng.uniform(0.2, 1) * (base.picture[v, u] - 128.0)
        tone = rng.normal(1, spread, counts)[row, u * columns // PICTURE_PIXELS]
        joint = (v % (PICTURE_PIXELS // rows) == 0) | (u % (PICTURE_PIXELS // columns) == 0)
        shade = np.where(joint, rng.uniform(0.5, 1.15), tone)[..., None].repeat(3, -1)
        picture = (surface * shade).clip(0, 255).astype(np.uint8)
        return Material(BLACK, _scaled(color, 2), "tiles", rng.uniform(*metres), picture, rng.uniform(0.1, 0.8))

    def _shapes(self) -> Picture:
        """Overlapping shapes in a few colours."""
        inks = [_scaled(pick(self.rng, self.household(), labels.color(self.rng)), 255) for _ in range(4)]
        picture = np.full((PICTURE_PIXELS, PICTURE_PIXELS, 3), inks[0], np.uint8)
        largest, line = int(self.rng.integers(15, 70)), pick(self.rng, cv2.FILLED, cv2.FILLED, 3)
        for x, y, a, b, turn in self.rng.integers([0, 0, 3, 3, 0], [256, 256, largest, largest, 180], (50, 5)).tolist():
            cv2.ellipse(picture, (x, y), (a, b), turn, 0, 360, pick(self.rng, *inks), line)
        return picture


def showing(picture: Picture, tile_metres: float = 1.0) -> Material:
    return Material(BLACK, (0.92, 0.92, 0.92), tile_metres=tile_metres, picture=picture)


def _scaled(color: Color, factor: float) -> Color:
    return color[0] * factor, color[1] * factor, color[2] * factor


@cache
def _photographs() -> list[Picture]:
    from skimage import data

    return [square(getattr(data, name)()) for name in PHOTOGRAPHS]
