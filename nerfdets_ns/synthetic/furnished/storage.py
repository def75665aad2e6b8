"""Generated cupboards and shelves, and the doors and drawers that kitchens share with them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nerfdets_ns.synthetic import furniture
from nerfdets_ns.synthetic.furnished.looks import MIRROR, SHADOW, Looks
from nerfdets_ns.synthetic.furnished.solids import disc, rod
from nerfdets_ns.synthetic.materials import Material, pick
from nerfdets_ns.synthetic.meshes import Mesh, Span, around, block, merge

GAP = 0.003
LEAF = 0.02


@dataclass(frozen=True)
class Joinery:
    """The style of a set of cupboards."""

    body: Material
    face: Material
    metal: Material
    frame: float
    """The width of the frame around each front's panel, or 0 for flat fronts."""
    handle: float
    """The length of the handles. Under 5 cm they are knobs, and at 0 there are none."""
    level_handles: bool

    @staticmethod
    def drawn(looks: Looks) -> "Joinery":
        rng, body = looks.rng, looks.board()
        face = body if looks.chance(0.8) else looks.board()
        handle = pick(rng, 0, 0.03, 0.03, rng.uniform(0.08, 0.18), rng.uniform(0.1, 0.32), rng.uniform(0.1, 0.32))
        return Joinery(body, face, looks.metal(), pick(rng, 0, rng.uniform(0.04, 0.09)), handle, looks.chance(0.4))

    def front(self, x: Span, y: float, z: Span, grip: tuple[float, float], *, level: bool) -> list[Mesh]:
        """A door or a drawer whose face lies at `y`, with its handle at `grip`."""
        (left, right), (low, high), rim = (x[0] + GAP, x[1] - GAP), (z[0] + GAP, z[1] - GAP), self.frame
        framed = 0 < 3 * rim < min(right - left, high - low)
        parts = [block((left, right), (y - LEAF, y - 0.009 * framed), (low, high), self.face)]
        if framed:
            sides, ends = ((left, left + rim), (right - rim, right)), ((low, low + rim), (high - rim, high))
            parts += [block(span, (y - 0.01, y), (low, high), self.face) for span in sides]
            parts += [block((left + rim, right - rim), (y - 0.01, y), span, self.face) for span in ends]
        if self.handle > 0.05:
            half = min(self.handle, 0.6 * (right - left if level else high - low)) / 2
            middle = np.clip(grip, [left + 0.03 + half * level, low + 0.03 + half * (not level)], np.inf)
            middle = np.minimum(middle, [right - 0.03 - half * level, high - 0.03 - half * (not level)])
            (x0, z0), (x1, z1) = (middle + np.array([level, not level]) * half * side for side in (-1, 1))
            parts.append(rod([(x0, y, z0), (x0, y + 0.025, z0), (x1, y + 0.025, z1), (x1, y, z1)], 0.006, self.metal))
        elif self.handle:
            parts.append(disc(grip[0], (y, y + 0.025), grip[1], 0.016, self.metal))
        return parts

    def unit(self, looks: Looks, x: Span, depth: float, z: Span, drawers: float, top: float | None = None) -> Mesh:
        """A carcass with fronts, from y = 0 to `depth`. `drawers` is their likelihood; `top` leaves it hollow above."""
        (low, high), rng, inner = z, looks.rng, depth - LEAF
        parts = [
            block(x, (0, inner - 0.004), (low, top or high), self.body),
            block((x[0] + 0.004, x[1] - 0.004), (inner - 0.004, inner), (low + 0.004, high - 0.004), SHADOW),
            *(block(span, (0, inner), z, self.body) for span in ((x[0], x[0] + 0.004), (x[1] - 0.004, x[1]))),
        ]
        columns = max(1, round((x[1] - x[0]) / rng.uniform(0.38, 0.62)))
        line = pick(rng, high, high, high - 0.16) if high < 1.3 else high
        split = pick(rng, low, low, low + rng.uniform(0.5, 0.8)) if high - low > 1.5 else low
        for column, span in enumerate(pairwise(np.linspace(*x, columns + 1))):
            middle, edge = sum(span) / 2, span[0] + 0.05 if column % 2 else span[1] - 0.05
            if looks.chance(drawers):
                for tier in pairwise(np.linspace(low, high, max(1, round((high - low) / rng.uniform(0.17, 0.3))) + 1)):
                    parts += self.front(span, depth, tier, (middle, sum(tier) / 2), level=True)
                continue
            for tier in (tier for tier in pairwise([low, split, line, high]) if tier[1] > tier[0]):
                level = self.level_handles or tier[1] - tier[0] < 0.2
                grip = middle if level else edge, float(np.clip(1.05, tier[0] + 0.07, tier[1] - 0.07))
                parts += self.front(span, depth, tier, grip, level=level)
        return merge(parts)


def cabinet(looks: Looks, width: float, depth: float, height: float) -> Mesh:
    """Anything from a bedside cabinet to a wardrobe."""
    joinery, feet, lip = Joinery.drawn(looks), pick(looks.rng, 0.02, 0.06, 0.08, 0.15), pick(looks.rng, 0, 0.015)
    feet = min(feet, 0.07) if height > 1.5 else feet
    parts = [
        joinery.unit(looks, around(width), depth, (feet, height - 0.025), drawers=0.55 * (height < 1.35)),
        block(around(width + 2 * lip), (0, depth + lip), (height - 0.025, height), joinery.body),
    ]
    if feet > 0.07:
        parts += [leg.moved(y=depth / 2) for leg in furniture.four_legs(width, depth, feet, 0.04, joinery.body)]
    else:
        parts.append(block(around(width - 0.01), (0, depth - 0.03), (0, feet), joinery.body))
    if height > 1.7 and looks.chance(0.15):
        parts.append(block((0.07, width / 2 - 0.05), (depth, depth + 0.003), (0.3, height - 0.15), MIRROR))
    return merge(parts).moved(y=-depth / 2)


def shelf(looks: Looks, width: float, depth: float, height: float) -> Mesh:
    """Open shelves, with books and boxes on them."""
    rng, boards, (back, front) = looks.rng, looks.board(), around(depth)
    thick = rng.uniform(0.016, 0.04)
    bays = np.linspace(*around(width - thick), max(1, round(width / rng.uniform(0.35, 1))) + 1)
    if looks.chance(0.85):
        parts = [block(around(thick, x), (back, front), (0, height), boards) for x in bays]
        parts += [block(around(width), (back, back + 0.008), (0, height - 0.01), boards)] * looks.chance(0.7)
    else:
        parts = furniture.four_legs(width, depth, height, 0.03, looks.metal())
    levels = np.linspace(pick(rng, thick, 0.09), height - 0.001, max(1, round(height / rng.uniform(0.3, 0.42))) + 1)
    parts += [block(around(width - 0.004), around(depth - 0.004), (z - thick, z), boards) for z in levels]
    covers, fullness = [*(looks.plastic() for _ in range(6)), looks.art(), looks.printed()], rng.uniform(0.3, 1)
    for z, above in pairwise(levels):
        for left, right in pairwise(bays):
            x, spine = left + thick / 2, pick(rng, 0.025, 0.035, 0.05, 0.2)
            while (end := x + spine * rng.uniform(0.5, 1.6)) < right - thick / 2 and looks.chance(fullness**0.15):
                reach, tall = rng.uniform(0.02, 0.09), rng.uniform(0.45, 0.82) * (above - z)
                parts.append(block((x, end), (back + 0.02, front - reach), (z, z + tall), pick(rng, *covers)))
                x = end + (rng.uniform(0.05, 0.3) if looks.chance(0.08) else 0.002)
    return merge(parts)
