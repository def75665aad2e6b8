"""What is fixed to walls and ceilings, and rugs and lamps. The wall's face is y = 0, and the room lies towards +y."""

from dataclasses import replace

import cv2
import numpy as np

from nerfdets_ns.synthetic.furnished.looks import GLASS, MIRROR, Looks, showing
from nerfdets_ns.synthetic.furnished.solids import poster, rod, sheet, slab
from nerfdets_ns.synthetic.furnished.storage import Joinery
from nerfdets_ns.synthetic.groups import Piece
from nerfdets_ns.synthetic.materials import Material, pick, plain
from nerfdets_ns.synthetic.meshes import Mesh, Span, around, block, lathe, merge

WALL_METRES = 0.16
LIT = replace(plain((1.0, 0.95, 0.85), 0), glow=2.0)


def frame(x: Span, y: Span, z: Span, width: float, material: Material, *, sill: bool = True) -> list[Mesh]:
    """Bars just within a rectangle."""
    posts = [block(span, y, z, material) for span in ((x[0], x[0] + width), (x[1] - width, x[1]))]
    rails = [(z[1] - width, z[1]), (z[0], z[0] + width)][: 1 + sill]
    return posts + [block((x[0] + width, x[1] - width), y, span, material) for span in rails]


def door(looks: Looks, width: float, height: float, trim: Material) -> list[Piece]:
    """A closed door's box takes in its frame. An open one's holds the leaf alone."""
    face, metal, rng = pick(looks.rng, looks.white, looks.white, looks.wood, looks.board)(), looks.metal(), looks.rng
    rows, columns = pick(rng, (1, 1), (2, 1), (2, 2), (3, 2), (4, 1))
    panels = Joinery(face, face, metal, pick(rng, 0, 0.06, 0.09), 0, False)
    side = [block((0, width), (0, 0.012), (0.005, height), face)]
    for row in range(rows if panels.frame else 0):
        for column in range(columns):
            x = width * column / columns - 0.003, width * (column + 1) / columns + 0.003
            side += panels.front(
                x, 0.022, (height * row / rows - 0.003, height * (row + 1) / rows + 0.003), (0, 0), level=True
            )
    side.append(rod([(width - 0.07, 0, 1.0), (width - 0.07, 0.06, 1.0), (width - 0.19, 0.06, 1.0)], 0.01, metal))
    leaf = merge([merge(side), merge(side).stretched([1, -1, 1])])
    trim = face if looks.chance(0.35) else trim
    lining = frame(around(width + 0.14), (-WALL_METRES, 0.02), (0, height + 0.07), 0.075, trim, sill=False)
    if looks.chance(0.6):
        return [Piece("door", merge([*lining, leaf.moved(-width / 2, pick(rng, -0.02, -0.1))]))]
    return [Piece(None, merge(lining)), Piece("door", leaf, -width / 2, 0.03, rng.uniform(1.0, 1.75))]


def window(looks: Looks, width: float, z: Span, daylight: float) -> list[Piece]:
    rng, bars = looks.rng, pick(looks.rng, looks.white, looks.white, looks.white, looks.board)()
    view = cv2.GaussianBlur(np.asarray(looks.art().picture), (0, 0), rng.uniform(3, 9))
    outside = replace(showing(view), color=(0.55, 0.6, 0.62), accent=(0.95, 1.0, 1.0), glow=2 * daylight, gloss=0.5)
    y, bar = (0.01 - WALL_METRES, 0.07 - WALL_METRES), rng.uniform(0.04, 0.08)
    parts = [poster(around(width), y[0] + 0.01, z, outside), *frame(around(width), y, z, bar, bars)]
    for x in np.linspace(*around(width), max(1, round(width / rng.uniform(0.5, 1))) + 1)[1:-1]:
        parts.append(block(around(1.3 * bar, x), y, z, bars))
    for level in np.linspace(*z, pick(rng, 2, 2, 3, 4))[1:-1]:
        parts.append(block(around(width), (y[0], y[1] - 0.01), around(0.7 * bar, level), bars))
    parts.append(block(around(width + 0.06), (y[0], rng.uniform(0.01, 0.05)), (z[0] - 0.03, z[0] + 0.002), bars))
    if looks.chance(0.35):
        blind, low = replace(looks.white(), glow=0.12 * daylight), z[1] - rng.uniform(0.15, 1) * (z[1] - z[0])
        slats = [around(0.03, level) for level in np.arange(low, z[1], 0.045)] if looks.chance(0.5) else [(low, z[1])]
        parts += [block(around(width - 0.02), (-0.06, -0.05), span, blind) for span in slats]
    return [Piece("window", merge(parts))]


def curtains(looks: Looks, width: float, z: Span) -> list[Piece]:
    """A pair, drawn back or partly closed."""
    rng, cloth = looks.rng, pick(looks.rng, looks.cloth, looks.cloth, looks.printed)()
    pole = rod([(x, 0.12, z[1]) for x in around(width + 0.55)], 0.012, looks.metal())
    pieces = [Piece(None, pole)]
    for side in (-1, 1):
        spread, fold, swell = rng.uniform([0.3, 0.08, 0.035], [0.3 + 0.35 * width, 0.17, 0.07])
        v, u = np.mgrid[0:1:6j, 0 : spread : complex(0, round(8 * spread / fold))]  # type: ignore[misc]
        phase = 2 * np.pi * u / fold + (2 - 1.5 * v) * np.sin(11 * u + rng.uniform(0, 6))
        grid = [side * (width / 2 + 0.25 - u), 0.13 + swell * (1 - 0.35 * v) * np.sin(phase), z[0] + v * (z[1] - z[0])]
        pieces.append(Piece("curtain", sheet(np.dstack(grid), cloth)))
    return pieces


def picture(looks: Looks) -> list[Piece]:
    rng = looks.rng
    width, middle, thick = rng.uniform([0.3, 1.35, 0.025], [1.0, 1.75, 0.05])
    x, z = around(width), around(np.clip(width * rng.uniform(0.6, 1.4), 0.28, 0.95), middle)
    rim, mount = pick(rng, 0, rng.uniform(0.012, 0.05), rng.uniform(0.012, 0.05)), pick(rng, 0, rng.uniform(0.03, 0.08))
    inset, art = rim + mount * (rim > 0), replace(looks.art(), gloss=0.7 * (rim > 0))
    parts = [
        block(x, (0, thick - 0.008), z, looks.white()),
        poster((x[0] + inset, x[1] - inset), thick - 0.007, (z[0] + inset, z[1] - inset), art),
        *(frame(x, (0, thick), z, rim, pick(rng, looks.board, looks.metal)()) if rim else ()),
    ]
    return [Piece("picture", merge(parts))]


def mirror(looks: Looks) -> Mesh:
    x, z = around(looks.rng.uniform(0.4, 0.9)), (looks.rng.uniform(1.05, 1.3), looks.rng.uniform(1.7, 1.95))
    return merge(
        [block(x, (0, 0.015), z, MIRROR), *frame(x, (0, 0.025), z, looks.rng.uniform(0.004, 0.06), looks.board())]
    )


def radiator(looks: Looks) -> list[Piece]:
    width, top, white = looks.rng.uniform(0.5, 1.3), looks.rng.uniform(0.55, 0.8), looks.white()
    ribs = [block(around(0.022, x), (0.03, 0.1), (0.17, top - 0.02), white) for x in np.arange(*around(width), 0.04)]
    panel = block(around(width + 0.04), (0.03, 0.09), (0.15, top), white, 0.01)
    return [Piece(None, merge([panel, *ribs * looks.chance(0.75)]))]


def socket(looks: Looks) -> list[Piece]:
    plate = block(around(pick(looks.rng, 0.085, 0.145)), (0, 0.01), around(0.085), looks.enamel(), 0.004)
    return [Piece(None, plate.moved(z=pick(looks.rng, 0.3, 0.45, 1.2)))]


def shower(looks: Looks) -> list[Piece]:
    side, metal = looks.rng.uniform(0.75, 0.95), looks.metal()
    screen = merge(
        [poster(around(side), 0, (0.1, 1.95), GLASS), *frame(around(side), around(0.025), (0.1, 1.95), 0.025, metal)]
    )
    parts = [
        block(around(side), (0, side), (0, 0.1), looks.white(), 0.02),
        rod([(0, 0.04, 1.0), (0, 0.04, 2.0), (0, 0.25, 2.0)], 0.012, metal),
        screen.moved(y=side),
        *(screen.moved(x, side / 2, yaw=np.pi / 2) for x in around(side)),
    ]
    return [Piece(None, merge(parts))]


def lamp(looks: Looks, height: float) -> Mesh:
    """For a table or the floor, by its height."""
    radius, lit = min(0.19, 0.1 + 0.08 * height), looks.chance(0.4)
    shade = replace(pick(looks.rng, looks.white, looks.cloth)(), glow=0.9 * lit, gloss=0)
    stem = looks.rng.uniform(0.01, 0.06) if height < 1 else 0.012
    foot = lathe([(0.7 * radius, 0), (stem, 0.025), (stem, 0.4 * height), (0.01, height - radius)], looks.metal())
    return merge(
        [foot, lathe([(radius, height - 1.5 * radius), (looks.rng.uniform(0.55, 1) * radius, height)], shade, 24)]
    )


def ceiling_lamp(looks: Looks) -> Mesh:
    """It hangs from z = 0."""
    radius, drop = looks.rng.uniform(0.05, 0.2), pick(looks.rng, 0.08, 0.08, 0.4)
    top = min(-0.005, 0.2 - drop)
    return lathe([(0, -drop), (radius, 0.02 - drop), (0.8 * radius, top), (0.005, top), (0.005, 0)], LIT)


def rug(looks: Looks, width: float, depth: float) -> Mesh:
    pile = pick(looks.rng, looks.printed, looks.printed, looks.cloth)()
    return slab(width, depth, (0, looks.rng.uniform(0.004, 0.014)), pile, pick(looks.rng, 2, 60, 60, 60))
