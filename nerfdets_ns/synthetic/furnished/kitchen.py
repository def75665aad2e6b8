"""Fitted kitchens. A box holds one unbroken run of base units, wall units or tall units, as in ARKitScenes."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from nerfdets_ns.synthetic.furnished import appliances
from nerfdets_ns.synthetic.furnished.groups import Group, moved
from nerfdets_ns.synthetic.furnished.looks import CERAMIC, SHADOW
from nerfdets_ns.synthetic.furnished.solids import loft, surround
from nerfdets_ns.synthetic.furnished.stock import Stock
from nerfdets_ns.synthetic.furnished.storage import Joinery
from nerfdets_ns.synthetic.groups import Piece
from nerfdets_ns.synthetic.materials import pick
from nerfdets_ns.synthetic.meshes import Mesh, Span, around, block, merge

DEPTH = 0.6
CORNER = DEPTH + 0.03
"""The length of wall that a blind corner takes."""
FLOOR_UNITS, TALL = ("base", "sink", "hob"), ("larder", "tower", "refrigerator")


@dataclass(frozen=True)
class Bay:
    kind: str
    x: Span

    @property
    def middle(self) -> float:
        return sum(self.x) / 2

    @property
    def width(self) -> float:
        return self.x[1] - self.x[0]


class Kitchen:
    """One style, for the runs along one or two walls."""

    def __init__(self, stock: Stock) -> None:
        rng = stock.rng
        self.stock, self.rng, self.joinery = stock, rng, Joinery.drawn(stock)
        self.worktop = pick(rng, stock.stone, stock.stone, stock.wood)()
        self.splash = pick(rng, stock.tiles(), stock.tiles(), self.worktop, stock.paint())
        self.height, self.thick, self.plinth = rng.uniform([0.87, 0.02, 0.09], [0.94, 0.045, 0.16])
        low, tall, self.upper_depth = rng.uniform([1.32, 0.58, 0.29], [1.5, 0.92, 0.36])
        self.upper = low, min(low + tall, 2.3)
        cooking = pick(rng, "oven", "oven", "oven", "cooker", "hob")
        extras = [kind for kind, chance in (("dishwasher", 0.5), ("washer", 0.3)) if stock.chance(chance)]
        self.wanted = [*rng.permutation([cooking, "sink"]).tolist(), *extras]
        self.tall = ["tower"] if cooking == "hob" else []
        self.tall += [kind for kind, chance in (("refrigerator", 0.55), ("larder", 0.45)) if stock.chance(chance)]

    def run(self, length: float, *, corner: bool, share: int) -> Group:
        """Units from x = 0 to at most `length`, with their backs on y = 0. It takes `share` of the appliances left.

        With `corner`, the start is a blind corner, and the next wall's run begins in front of it.
        """
        bays = self._bays(CORNER * corner, length, share)
        group = [piece for bay in bays for piece in self._appliance(bay)]
        for fitted, run in groupby(bays, lambda bay: bay.kind in FLOOR_UNITS):
            group += [Piece("cabinet", merge([self._base(bay) for bay in run]))] if fitted else []
        blind = [Bay("corner", (0, CORNER))] * corner
        low = [bay for bay in blind + bays if bay.kind not in TALL]
        loose = [self._top(bay) for bay in low if bay.kind in ("corner", "oven", "dishwasher", "washer")]
        loose += [block(bay.x, (0, 0.008), (self.height, self.upper[0]), self.splash) for bay in low]
        loose += [block((0, CORNER), (0, DEPTH - 0.02), (0, self.height - self.thick), self.joinery.body)] * corner
        for bay in (bay for bay in low if bay.kind in ("base", "corner", "dishwasher", "washer")):
            group += self.stock.things_on(bay.x, (0.03, 0.45), self.height, per_metre=2.5)
        return [*group, *self._wall_units(low), *([Piece(None, merge(loose))] if loose else [])]

    def island(self) -> Group:
        bay = Bay("base", around(self.rng.uniform(1.0, 1.8)))
        body = self._base(bay).stretched([1, self.rng.uniform(1, 1.4), 1])
        return [Piece("cabinet", body), *self.stock.things_on(bay.x, (0.1, 0.5), self.height)]

    def _bays(self, start: float, length: float, share: int) -> list[Bay]:
        rng, free = self.rng, length - start

        def take(kinds: list[str], count: int) -> list[tuple[str, float]]:
            nonlocal free
            taken = []
            while kinds and len(taken) < count and free >= 0.95:
                kind = kinds.pop(0)
                taken.append((kind, rng.uniform(0.6, 0.95) if kind == "sink" else 0.6))
                free -= taken[-1][1]
            return taken

        chosen = take(self.wanted, share)
        tall = take(self.tall, 2)
        cuts = min(len(chosen) + 1, int(free / 0.35))
        widths = 0.25 + rng.dirichlet(np.full(cuts, 1.5)) * (free - 0.25 * cuts) if cuts else []
        for place, width in zip(sorted(rng.permutation(len(chosen) + 1)[:cuts], reverse=True), widths, strict=True):
            chosen.insert(place, ("base", width))
        edges = start + np.cumsum([0, *(width for _, width in chosen + tall)])
        return [Bay(kind, (edges[index], edges[index + 1])) for index, (kind, _) in enumerate(chosen + tall)]

    def _top(self, bay: Bay) -> Mesh:
        return block(bay.x, (0, DEPTH + 0.02), (self.height - self.thick, self.height), self.worktop)

    def _plinth(self, bay: Bay) -> Mesh:
        return block(bay.x, (0, DEPTH - 0.07), (0, self.plinth), self.joinery.body)

    def _base(self, bay: Bay) -> Mesh:
        z, is_sink = (self.plinth, self.height - self.thick), bay.kind == "sink"
        unit = self.joinery.unit(self.stock, bay.x, DEPTH, z, 0.25 * (not is_sink), top=0.6 if is_sink else None)
        if not is_sink:
            return merge([unit, self._plinth(bay), self._top(bay)])
        top = surround(bay.width, DEPTH + 0.02, bay.width - 0.2, 0.38, 8, self.worktop)
        edge = block(bay.x, (DEPTH, DEPTH + 0.02), (z[1], self.height - 0.0005), self.worktop)
        return merge([unit, self._plinth(bay), top.moved(bay.middle, DEPTH / 2 + 0.01, self.height), edge])

    def _appliance(self, bay: Bay) -> Group:
        stock, under = self.stock, self.height - self.thick

        def placed(label: str | None, mesh: Mesh, z: float = 0.0) -> Piece:
            return Piece(label, mesh.moved(bay.middle, DEPTH / 2, z))

        def cupboard(z: Span, drawers: float = 0.0) -> Piece:
            unit = self.joinery.unit(stock, bay.x, DEPTH, (max(z[0], self.plinth), z[1]), drawers)
            return Piece("cabinet", merge([unit, self._plinth(bay)]) if z[0] == 0 else unit)

        hob = placed("stove", appliances.hob(stock, 0.58, self.rng.uniform(0.49, 0.56)), self.height)
        match bay.kind:
            case "sink":
                return self._sink(bay)
            case "hob":
                return [hob]
            case "cooker":
                return [placed("oven", appliances.oven(stock, 0.59, DEPTH, self.height)), hob]
            case "oven" if stock.chance(0.6):
                oven = placed("oven", appliances.oven(stock, 0.595, DEPTH, 0.595), under - 0.595)
                return [oven, cupboard((0, under - 0.595), drawers=1), hob]
            case "oven":
                oven = placed("oven", appliances.oven(stock, 0.595, DEPTH, under - self.plinth), self.plinth)
                return [oven, Piece(None, self._plinth(bay)), hob]
            case "tower":
                low, high = self.rng.uniform(0.65, 0.85), pick(self.rng, 0.595, 0.88)
                oven = placed("oven", appliances.oven(stock, 0.595, DEPTH, high), low)
                return [cupboard((0, low), 0.5), oven, cupboard((low + high, max(self.upper[1], low + high + 0.3)))]
            case "larder":
                return [cupboard((0, self.upper[1]))]
            case "refrigerator":
                return [placed(bay.kind, appliances.refrigerator(stock, 0.58, DEPTH, self.rng.uniform(1.4, 1.95)))]
            case "dishwasher":
                return [placed(bay.kind, appliances.dishwasher(stock, 0.595, under - 0.005))]
            case "washer":
                return [placed(bay.kind, appliances.washer(stock, under - 0.01))]
        return []

    def _sink(self, bay: Bay) -> Group:
        metal = pick(self.rng, self.stock.steel(), self.stock.steel(), self.stock.steel(), CERAMIC, self.stock.paint())
        width, deep = bay.width - 0.14, self.rng.uniform(0.13, 0.2)
        bowl, extras = appliances.bowl(width, 0.44, deep, 0.03, metal, 8), []
        if width > 0.68:
            # The rest of the hole is a draining board.
            side, board = pick(self.rng, -1, 1), width - 0.42
            bowl = appliances.bowl(0.42, 0.44, deep, 0.03, metal, 10).moved(side * board / 2)
            ribs = [
                block(around(board - 0.06), around(0.012, y), (0, 0.004), metal) for y in np.linspace(-0.15, 0.15, 7)
            ]
            extras = [merge([block(around(board + 0.03), around(0.44), (-0.004, 0), metal), *ribs]).moved(-side * 0.21)]
        extras.append(appliances.tap(self.stock, self.rng.uniform(0.15, 0.35)).moved(y=-0.24))
        pieces = [
            Piece("sink", bowl.moved(z=self.height + 0.005)),
            Piece(None, merge(extras).moved(z=self.height + 0.005)),
        ]
        return moved(pieces, bay.middle, DEPTH / 2 + 0.01)

    def _wall_units(self, bays: list[Bay]) -> Group:
        group, bare = [], self.rng.uniform(0, 0.4)
        cooking = ("oven", "cooker", "hob")
        kinds = ["hood" if bay.kind in cooking else "bare" if self.stock.chance(bare) else "unit" for bay in bays]
        for kind, run in groupby(zip(kinds, bays, strict=True), lambda pair: pair[0]):
            spans = [bay.x for _, bay in run]
            # The first wall's units keep clear of the second's.
            x = max(spans[0][0], self.upper_depth * (bays[0].kind == "corner")), spans[-1][1]
            if kind == "unit" and x[1] - x[0] > 0.25:
                group.append(Piece("cabinet", self.joinery.unit(self.stock, x, self.upper_depth, self.upper, 0)))
            elif kind == "hood":
                group += self._hood(x)
        return group

    def _hood(self, x: Span) -> Group:
        low, metal, top = self.rng.uniform(1.52, 1.68), self.stock.steel(), self.upper[1]
        if self.stock.chance(0.3) and top - low > 0.4:
            unit = self.joinery.unit(self.stock, x, self.upper_depth, (low + 0.1, top), 0)
            return [Piece("cabinet", unit), Piece(None, block(x, (0, 0.46), (low, low + 0.1), metal, 0.01))]
        slope = low + pick(self.rng, 0.06, 0.25)
        canopy = loft([(0.59, 0.48, low), (0.59, 0.48, low + 0.05), (0.24, 0.24, slope)], metal, 60).moved(y=0.24)
        chimney = block(around(0.24), (0, 0.36), (slope - 0.01, top), metal)
        filters = block(around(0.55), (0.02, 0.46), (low, low + 0.01), SHADOW)
        return [Piece(None, merge([canopy, chimney, filters]), x=sum(x) / 2)]
