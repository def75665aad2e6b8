"""What has no label: the room's shell, the things on its walls, and clutter. Backs are to -y."""

import numpy as np
from numpy.random import Generator

from nerfdets_ns.synthetic import materials
from nerfdets_ns.synthetic.materials import Material, pick
from nerfdets_ns.synthetic.meshes import Mesh, around, block, cylinder, lathe, merge

TRIM = materials.plain((0.97, 0.96, 0.94))
DAYLIGHT = Material((0.75, 1.05, 1.45), (1.4, 1.4, 1.4), "clouds", 2.0)
LAMPSHADE = materials.plain((1.2, 1.04, 0.78))


def floor_and_ceiling(rng: Generator, width: float, depth: float, height: float) -> Mesh:
    x, y = around(width + 0.2), around(depth + 0.2)
    ceiling = block(x, y, (height, height + 0.1), materials.plain((1.3, 1.3, 1.27)))
    return merge([block(x, y, (-0.1, 0), materials.flooring(rng)), ceiling])


def wall(length: float, height: float, paper: Material) -> Mesh:
    skirting = block(around(length), (0, 0.015), (0, 0.09), TRIM)
    return merge([block(around(length + 0.2), (-0.1, 0), (-0.1, height + 0.1), paper), skirting])


def door(rng: Generator) -> Mesh:
    leaf = materials.board(rng)
    panel = materials.plain(leaf.accent, 0.1, leaf.pattern)
    return merge(
        [
            block(around(0.98), (0, 0.02), (0, 2.1), TRIM),
            block(around(0.82), (0, 0.03), (0.01, 2.02), leaf),
            *(block(around(0.56), (0, 0.04), z, panel, 0.012) for z in ((0.18, 0.85), (1.12, 1.86))),
            block((0.24, 0.37), (0.03, 0.07), (0.98, 1.01), materials.metal(rng)),
        ]
    )


def window(rng: Generator) -> Mesh:
    width, sill, top = rng.uniform([0.8, 0.95, 2.0], [1.5, 1.1, 2.2])
    parts = [
        block(around(width), (0, 0.01), (sill, top), DAYLIGHT),
        *(block(around(0.06, x), (0, 0.03), (sill, top), TRIM) for x in (-width / 2, 0, width / 2)),
        *(block(around(width + 0.1), (0, 0.04), around(0.06, z), TRIM) for z in (sill, top)),
    ]
    if rng.random() < 0.6:
        cloth = materials.fabric(rng)
        for x in np.outer([-1, 1], width / 2 + 0.07 * np.arange(4)).ravel().tolist():
            parts.append(block(around(0.08, x), (0, 0.05), (sill - 0.12, top + 0.12), cloth, 0.025))
    return merge(parts)


def picture(rng: Generator) -> Mesh:
    width, height, middle = rng.uniform([0.35, 0.35, 1.5], [0.95, 0.7, 1.7])
    art = Material(materials.vivid(rng).color, materials.vivid(rng).color, "blots", rng.uniform(0.7, 1.5))
    layers = ((0.0, materials.board(rng)), (0.06, TRIM), (0.14, art))
    return merge(
        [
            block(around(width - inset), (0, 0.025 + inset / 20), around(height - inset, middle), material)
            for inset, material in layers
        ]
    )


def rug(rng: Generator, width: float, depth: float) -> Mesh:
    cloth = materials.printed(rng)
    border = block(around(width), around(depth), (0, 0.004), materials.plain(cloth.color, 0.2, "weave"))
    return merge([border, block(around(width - 0.16), around(depth - 0.16), (0, 0.006), cloth)])


def trinket(rng: Generator) -> Mesh:
    """Something small enough for any table top."""
    return pick(rng, _vase, _bowl, _books, _lamp, _plant)(rng)


def _vase(rng: Generator) -> Mesh:
    height = rng.uniform(0.14, 0.3)
    return lathe([(0.04, 0), (0.07, 0.4 * height), (0.025, 0.8 * height), (0.035, height)], materials.vivid(rng))


def _bowl(rng: Generator) -> Mesh:
    return lathe([(0.05, 0), (0.12, 0.07), (0.11, 0.07), (0, 0.02)], materials.vivid(rng))


def _books(rng: Generator) -> Mesh:
    pile = [
        block(around(0.21), around(0.15), (0, 0.03), materials.vivid(rng)).moved(z=z, yaw=rng.normal(0, 0.3))
        for z in 0.03 * np.arange(rng.integers(1, 4))
    ]
    return merge(pile)


def _lamp(rng: Generator) -> Mesh:
    foot = lathe([(0.07, 0), (0.012, 0.03), (0.012, 0.22)], materials.metal(rng))
    return merge([foot, lathe([(0.12, 0.2), (0.07, 0.38), (0, 0.38)], LAMPSHADE)])


def _plant(rng: Generator) -> Mesh:
    leaf = block(around(0.045), around(0.012), (0, 0.22), materials.plain((0.25, 0.52, 0.22), 0.4), 0.006)
    leaves = [leaf.moved(z=0.07, yaw=2.4 * turn, lean=rng.uniform(0.1, 0.6)) for turn in range(7)]
    return merge([cylinder(0.06, (0, 0.1), materials.vivid(rng)), *leaves])
