"""Kinds of room, and what stands and hangs in each."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from nerfdets_ns.formats.aliases import SHIPPED_CLASSES
from nerfdets_ns.synthetic.furnished import fittings, groups
from nerfdets_ns.synthetic.furnished.groups import Group
from nerfdets_ns.synthetic.furnished.kitchen import CORNER, Kitchen
from nerfdets_ns.synthetic.furnished.plan import Plan
from nerfdets_ns.synthetic.furnished.stock import Stock
from nerfdets_ns.synthetic.groups import Piece
from nerfdets_ns.synthetic.materials import Material, pick, plain
from nerfdets_ns.synthetic.meshes import Span, around, block, merge

CLUTTER = ("clutter", "floor_clutter", "wall_clutter", "pendant")
CORRIDOR_METRES = 1.3
Wish = tuple[Callable[[Stock], Group], float]


@dataclass(frozen=True)
class Kind:
    share: float
    sides: Span
    wishes: tuple[Wish, ...]
    """Groups with their likelihoods, the large ones first."""
    kitchen: bool = False
    wet: bool = False


_ODDS_AND_ENDS = ((groups.shelf, 0.4), (groups.sideboard, 0.45), (groups.stool, 0.3), (groups.garbage_bin, 0.35))
_LIVING = ((groups.lounge, 1), (groups.television, 0.8), (groups.dining, 0.3), (groups.side_dining, 0.25))
# fmt: off
KINDS = (
    Kind(0.22, (2.8, 4.8), (
        (groups.bed, 1), (groups.wardrobe, 0.8), (groups.desk, 0.4), (groups.bed, 0.1), (groups.sideboard, 0.4),
        (groups.television, 0.25), (groups.armchair, 0.25), (groups.chair, 0.25), *_ODDS_AND_ENDS,
    )),
    Kind(0.2, (3.2, 5.6), (
        (groups.fireplace, 0.55), *_LIVING, (groups.lounge, 0.35), (groups.armchair, 0.6), (groups.console, 0.3),
        (groups.end_table, 0.3), *_ODDS_AND_ENDS,
    )),
    Kind(0.2, (2.5, 4.6), (
        (groups.refrigerator, 0.4), (groups.dining, 0.4), (groups.side_dining, 0.4), (groups.bar, 0.25),
        (groups.garbage_bin, 0.6), *_ODDS_AND_ENDS[:3],
    ), kitchen=True, wet=True),
    Kind(0.14, (3.8, 6.2), (
        *_LIVING, (groups.side_dining, 0.4), (groups.bar, 0.2), (groups.armchair, 0.25), *_ODDS_AND_ENDS,
    ), kitchen=True),
    Kind(0.1, (2.8, 5.2), (
        (groups.dining, 0.6), (groups.desk, 0.9), (groups.desk, 0.3), (groups.shelf, 0.7), (groups.fireplace, 0.25),
        (groups.wardrobe, 0.3), (groups.lounge, 0.25), (groups.chair, 0.4), (groups.console, 0.3), *_ODDS_AND_ENDS,
    )),
    Kind(0.14, (1.9, 3.2), (
        (groups.bathtub, 0.85), (groups.toilet, 1), (groups.wash_basin, 1), (fittings.shower, 0.3),
        (groups.washer, 0.35), (groups.garbage_bin, 0.6), (groups.sideboard, 0.25), (groups.stool, 0.1),
    ), wet=True),
)
# fmt: on


@dataclass(frozen=True)
class Light:
    position: Float[np.ndarray, "3"]
    spread: Float[np.ndarray, "3"]
    """Half its extent along each axis."""
    color: Float[np.ndarray, "3"]
    """Times its strength."""


@dataclass(frozen=True)
class Home:
    """One furnished room."""

    plan: Plan
    lights: list[Light]


def classes_of(stock: Stock) -> tuple[str, ...]:
    """The shipped classes, then any others that the library has folders for."""
    return (*SHIPPED_CLASSES, *sorted(set(stock.library.assets) - {*SHIPPED_CLASSES, *CLUTTER}))


def furnish(stock: Stock) -> Home:
    rng = stock.rng
    kind = KINDS[rng.choice(len(KINDS), p=[kind.share for kind in KINDS])]
    size = np.array([*rng.uniform(*kind.sides, 2), rng.uniform(2.35, 2.9)])
    notch = rng.uniform(0.3, 0.4 * size[:2]) if stock.chance(0.4) else None
    plan, trim = Plan(rng, size, None if notch is None else (notch[0], notch[1])), stock.white()
    if kind.kitchen:
        _fit_kitchen(stock, plan)
    for _ in range(pick(rng, 1, 1, 1, 2)):
        _cut_door(stock, plan, fittings.door(stock, width := rng.uniform(0.7, 0.9), 2.0, trim), width)
    for label in classes_of(stock)[len(SHIPPED_CLASSES) :]:
        for _ in range(pick(rng, 1, 1, 2)):
            plan.against_wall([Piece(label, stock.model(label, pick(rng, *stock.library.assets[label])))], clear=0.2)
    # The largest piece goes in before the windows, which would otherwise often leave it no wall.
    wishes = [make for make, chance in kind.wishes if stock.chance(chance)]
    for make in wishes[:1]:
        _stand(stock, plan, make)
    windows = pick(rng, 1, 1, 2) if size[0] * size[1] > 10 else pick(rng, 0, 1, 1, 1)
    lights = [light for _ in range(windows) for light in _cut_window(stock, plan, curtains=not kind.wet)]
    for make in wishes[1:]:
        _stand(stock, plan, make)
    _decorate(stock, plan, kind)
    lights += _hang_lamps(stock, plan, lit=not lights or stock.chance(0.7))
    _build_shell(stock, plan, kind, trim)
    return Home(plan, lights)


def _stand(stock: Stock, plan: Plan, make: Callable[[Stock], Group]) -> None:
    for _ in range(3):
        group = make(stock)
        loose = make is groups.dining or (make in (groups.lounge, groups.armchair, groups.stool) and stock.chance(0.2))
        if loose and plan.in_the_open(group, askew=0.6 if stock.chance(0.2) else 0.04):
            return
        if plan.against_wall(group, clear=0.1 if len(group) > 3 else 0.35):
            return


def _fit_kitchen(stock: Stock, plan: Plan) -> None:
    """From the corner at the origin, along the first wall and often the last."""
    kitchen, first, last = Kitchen(stock), plan.walls[0], plan.walls[-1]
    turns = stock.chance(0.65)
    reach = min(first.length - 0.02, stock.rng.uniform(2.0, 4.2))
    group = kitchen.run(reach, corner=turns, share=2 if turns and reach > 2.8 else 1 if turns else 4)
    if turns:
        second = kitchen.run(min(last.length - 0.02, stock.rng.uniform(1.9, 3.6)) - CORNER, corner=False, share=3)
        # The last wall runs towards the corner, so its units are laid out in a mirror.
        second = [replace(piece, mesh=piece.mesh.stretched([-1, 1, 1]), x=-piece.x) for piece in second]
        group += last.bearing(groups.moved(second, last.length - CORNER, 0))
    claims = np.array([[(0, 0, 0), (reach, 1.3, 0.9)], [(0, 0, 0), (1.3, 2.0, 0.9)]])
    plan.put([], claims[: 1 + turns])
    plan.put(group)
    if stock.chance(0.25):
        plan.in_the_open(kitchen.island(), askew=0)


def _cut_door(stock: Stock, plan: Plan, door: Group, width: float) -> None:
    if spot := plan.against_wall(door, clear=0.3, set_in=True):
        spot[0].openings.append((around(width + 0.02, spot[1]), (0, 2.01)))


def _cut_window(stock: Stock, plan: Plan, *, curtains: bool) -> list[Light]:
    rng = stock.rng
    width, daylight = rng.uniform(0.6, min(2.2, 0.5 * plan.size[:2].max())), rng.uniform(1.0, 5)
    z = pick(rng, 0.12, *rng.uniform(0.7, 1.2, 5)), rng.uniform(1.95, plan.size[2] - 0.2)
    group = fittings.window(stock, width, z, daylight)
    if curtains and stock.chance(0.7):
        group += fittings.curtains(stock, width, (pick(rng, 0.03, 0.03, max(0.03, z[0] - 0.2)), z[1] + 0.12))
    if not (spot := plan.against_wall(group, clear=0.05, set_in=True)):
        return []
    wall, x = spot
    wall.openings.append((around(width, x), z))
    along = (wall.end - wall.start) / wall.length
    place = wall.start + along * complex(x, 0.3)
    spread = np.array([abs(along.real) * width, abs(along.imag) * width, z[1] - z[0]]) * 0.4
    color = (1 + daylight) * width**0.5 * np.array([0.85, 0.95, 1.1]) * 0.7
    return [Light(np.array([place.real, place.imag, sum(z) / 2]), spread, color)]


def _decorate(stock: Stock, plan: Plan, kind: Kind) -> None:
    rng = stock.rng
    for make, most in ((fittings.picture, 1 if kind.wet else 3), (fittings.radiator, 1), (fittings.socket, 5)):
        for _ in range(rng.integers(most + 1)):
            plan.against_wall(make(stock), clear=0.1, set_in=True)
    for _ in range(rng.integers(4)):
        plan.against_wall(groups.wall_clutter(stock), clear=0.05, gap=(0, 0))
    for _ in range(rng.integers(6)):
        plan.against_wall(groups.floor_clutter(stock), clear=0, gap=(0.02, 0.4))
    for _ in range(rng.integers(3)):
        plan.in_the_open([Piece(None, stock.clutter())], askew=1)
    if stock.chance(0.3):
        plan.in_the_open([Piece(None, fittings.rug(stock, *rng.uniform(0.2, 0.5, 2) * plan.size[:2]))])


def _hang_lamps(stock: Stock, plan: Plan, *, lit: bool) -> list[Light]:
    lights, warmth = [], stock.rng.uniform(0, 1)
    for _ in range(pick(stock.rng, 1, 2)):
        x, y = stock.rng.uniform(0.25, 0.6, 2) * plan.size[:2]
        lamp = fittings.ceiling_lamp(stock)
        if "pendant" in stock.library.assets and stock.chance(0.2):
            lamp = pick(stock.rng, *stock.library.assets["pendant"]).load()
            lamp = lamp.stretched(min(1, 0.5 / lamp.size[2]))
            lamp = lamp.moved(z=-lamp.size[2])
        plan.pieces.append(Piece(None, lamp.moved(x, y, plan.size[2])))
        color = stock.rng.uniform(1.5, 4) * np.array([1, 1 - 0.18 * warmth, 1 - 0.42 * warmth])
        spread = np.array([1, 1, 0]) * stock.rng.uniform(0.05, 0.4)
        lights.append(Light(np.array([x, y, plan.size[2] - lamp.size[2] - 0.08]), spread, color))
    return lights if lit else []


def _build_shell(stock: Stock, plan: Plan, kind: Kind, trim: Material) -> None:
    """The walls, the floor and the ceiling, and a corridor around them for open doors to lead to."""
    width, depth, height = plan.size
    covering = stock.tiles() if kind.wet and not kind.kitchen and stock.chance(0.6) else stock.wall()
    skirting = stock.rng.uniform(0.06, 0.18)
    for wall in plan.walls:
        plan.pieces += wall.built(height, stock.wall() if stock.chance(0.1) else covering, trim, skirting)
    x, y = (-CORRIDOR_METRES, width + CORRIDOR_METRES), (-CORRIDOR_METRES, depth + CORRIDOR_METRES)
    shell = [
        block(x, y, (-0.1, 0), stock.flooring(wet=kind.wet)),
        block(x, y, (height, height + 0.1), plain(stock.hue((0, 0.04), (0.88, 0.96)), 0.01)),
        block(x, y, (-0.05, height + 0.05), stock.wall()),
    ]
    plan.pieces.append(Piece(None, merge(shell)))
