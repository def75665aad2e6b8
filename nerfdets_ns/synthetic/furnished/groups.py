"""Furniture that belongs together. A group has its back to -y."""

from dataclasses import replace

import numpy as np

from nerfdets_ns.synthetic.furnished import appliances, fittings, seats, storage
from nerfdets_ns.synthetic.furnished.looks import CERAMIC
from nerfdets_ns.synthetic.furnished.solids import cushion
from nerfdets_ns.synthetic.furnished.stock import Stock
from nerfdets_ns.synthetic.groups import Piece
from nerfdets_ns.synthetic.materials import pick
from nerfdets_ns.synthetic.meshes import Span, around, block, lathe

Group = list[Piece]


def moved(group: Group, x: float, y: float, yaw: float = 0.0) -> Group:
    return [piece.moved(x, y, yaw) for piece in group]


def raised(piece: Piece, z: float) -> Piece:
    return replace(piece, mesh=piece.mesh.moved(z=z))


def _cluttered(stock: Stock, piece: Piece) -> Group:
    width, depth, height = piece.size
    if height > 1.4 and stock.chance(0.7):
        return [piece]
    return [piece, *stock.things_on(around(0.8 * width), around(0.7 * depth), height)]


def _table(stock: Stock, width: Span, depth: Span, height: Span, round_chance: float = 0.0) -> Piece:
    wide, deep, high = (stock.rng.uniform(*span) for span in (width, depth, height))
    if stock.chance(round_chance):
        wide = deep = deep + 0.1
    return stock.piece("table", lambda: seats.table(stock, wide, deep, high), width=width, height=height)


def _cabinet(stock: Stock, width: Span, depth: Span, height: Span) -> Piece:
    size = [stock.rng.uniform(*span) for span in (width, depth, height)]
    return stock.piece("cabinet", lambda: storage.cabinet(stock, *size), width=width, height=height)


def _chair(stock: Stock) -> Piece:
    return stock.piece("chair", lambda: seats.chair(stock), width=(0.35, 0.68), height=(0.68, 1.3))


def _drawn_up(stock: Stock, seat: Piece, reach: float, along: float = 0.0) -> Piece:
    """A seat that faces a table's edge at y = `reach`. Often it is pushed in."""
    tucked = stock.chance(0.6)
    gap = -stock.rng.uniform(0.1, 0.55) * seat.size[1] if tucked else stock.rng.uniform(0, 0.2)
    yaw = np.pi + stock.rng.normal(0, 0.08 if tucked else 0.45)
    return seat.moved(along + stock.rng.normal(0, 0.03), reach + seat.size[1] / 2 + gap, yaw)


def dining(stock: Stock) -> Group:
    table, chair = _table(stock, (0.7, 1.9), (0.65, 1.0), (0.7, 0.82), 0.3), _chair(stock)
    width, depth, _ = table.size
    places = around(width / 2) if width > 2.3 * chair.size[0] else (0,)
    chairs = [_drawn_up(stock, chair, depth / 2, x).moved(0, 0, side) for x in places for side in (0, np.pi)]
    if stock.chance(0.4) and depth > 0.75:
        chairs += [_drawn_up(stock, chair, width / 2).moved(0, 0, side * np.pi / 2) for side in (1, 3)]
    return [*_cluttered(stock, table), *(one for one in chairs if stock.chance(0.88))]


def side_dining(stock: Stock) -> Group:
    """A small table against a wall, with a chair at each end."""
    table, chair = _table(stock, (0.6, 1.2), (0.6, 0.8), (0.7, 0.82), 0.35), _chair(stock)
    chairs = [_drawn_up(stock, chair, table.size[0] / 2).moved(0, 0, side * np.pi / 2) for side in (1, 3)]
    return [*_cluttered(stock, table), *chairs]


def desk(stock: Stock) -> Group:
    table = _table(stock, (0.9, 1.7), (0.45, 0.78), (0.7, 0.82))
    group = [*_cluttered(stock, table), _drawn_up(stock, _chair(stock), table.size[1] / 2)]
    if stock.chance(0.5):
        screen = appliances.television(stock, stock.rng.uniform(0.45, 0.7), stand=True).moved(z=table.size[2])
        group.append(Piece("tv_monitor", screen, stock.rng.normal(0, 0.1), -0.1, stock.rng.normal(0, 0.15)))
    return group


def bar(stock: Stock) -> Group:
    table = _table(stock, (1.0, 1.5), (0.45, 0.65), (0.88, 1.12))
    seat = stock.piece("stool", lambda: seats.stool(stock, stock.rng.uniform(0.6, 0.78)), height=(0.58, 0.85))
    return [*_cluttered(stock, table), *(_drawn_up(stock, seat, table.size[1] / 2, x) for x in (-0.3, 0.3))]


def lounge(stock: Stock) -> Group:
    rng = stock.rng
    sofa = stock.piece("sofa", lambda: seats.sofa(stock, pick(rng, 2, 2, 3)), width=(1.2, 3.0))
    width, depth, _ = sofa.size
    group, covers = [sofa], [stock.printed(), stock.cloth()]
    for x in rng.uniform(-0.33, 0.33, rng.integers(4) * (depth < 1.2)) * width:
        soft = cushion(0.44, 0.42, 0.16, pick(rng, *covers))
        group.append(
            Piece(None, soft.moved(x, 0.48 - depth / 2, 0.62, yaw=rng.normal(0, 0.25), lean=rng.uniform(1.8, 2.2)))
        )
    if stock.chance(0.7):
        table = _table(stock, (0.55, 1.3), (0.45, 0.7), (0.3, 0.55), 0.2)
        front = _cluttered(stock, table)
        if stock.chance(0.5):
            front.append(Piece(None, fittings.rug(stock, rng.uniform(1.3, 2.0), table.size[1] + rng.uniform(0.3, 0.7))))
        group += moved(
            front, rng.normal(0, 0.15), (depth + table.size[1]) / 2 + rng.uniform(0.25, 0.55), rng.normal(0, 0.06)
        )
    if stock.chance(0.35):
        table = end_table(stock)
        group += moved(table, pick(rng, -1, 1) * ((width + table[0].size[0]) / 2 + 0.07), rng.uniform(-0.15, 0.15))
    return group


def end_table(stock: Stock) -> Group:
    return _cluttered(stock, _table(stock, (0.35, 0.65), (0.33, 0.58), (0.38, 0.65), 0.3))


def console(stock: Stock) -> Group:
    return _cluttered(stock, _table(stock, (0.8, 1.5), (0.3, 0.5), (0.7, 0.9)))


def armchair(stock: Stock) -> Group:
    seat = stock.piece("chair", lambda: seats.sofa(stock, 1), width=(0.62, 1.2))
    return [seat.moved(0, 0, stock.rng.normal(0, 0.4))]


def chair(stock: Stock) -> Group:
    return [_chair(stock).moved(0, 0, stock.rng.normal(0, 0.5))]


def stool(stock: Stock) -> Group:
    seat = stock.piece("stool", lambda: seats.stool(stock, stock.rng.uniform(0.35, 0.7)))
    return [seat.moved(0, 0, stock.rng.normal(0, 0.4))]


def television(stock: Stock) -> Group:
    """On a low cabinet or a table, or on the wall above one."""
    rng, spans = stock.rng, ((0.8, 1.7), (0.35, 0.5), (0.38, 0.85))
    base, width = pick(rng, _cabinet, _cabinet, _table)(stock, *spans), rng.uniform(0.7, 1.4)
    if stock.chance(0.35):
        screen = appliances.television(stock, width, stand=False).moved(z=rng.uniform(1.0, 1.35))
        hung = Piece("tv_monitor", screen, rng.normal(0, 0.2), screen.size[1] / 2 - base.size[1] / 2)
        return [*_cluttered(stock, base), hung] if stock.chance(0.7) else [hung]
    screen = stock.piece("tv_monitor", lambda: appliances.television(stock, width, stand=True))
    return [base, raised(screen, base.size[2]).moved(0, 0, rng.normal(0, 0.08))]


def bed(stock: Stock) -> Group:
    main = stock.piece("bed", lambda: seats.bed(stock))
    stand = _cabinet(stock, (0.35, 0.55), (0.33, 0.48), (0.42, 0.7)) if stock.chance(0.75) else end_table(stock)[0]
    x, y = (main.size[0] + stand.size[0]) / 2 + stock.rng.uniform(0.02, 0.12), (stand.size[1] - main.size[1]) / 2
    sides = [side for side in (-1, 1) if stock.chance(0.65)]
    return [main, *(piece for side in sides for piece in moved(_cluttered(stock, stand), side * x, y))]


def sideboard(stock: Stock) -> Group:
    return _cluttered(stock, _cabinet(stock, (0.4, 1.7), (0.35, 0.55), (0.6, 1.3)))


def wardrobe(stock: Stock) -> Group:
    return _cluttered(stock, _cabinet(stock, (0.5, 2.2), (0.42, 0.64), (1.5, 2.3)))


def shelf(stock: Stock) -> Group:
    size = stock.rng.uniform([0.4, 0.24, 0.7], [1.5, 0.42, 2.1])
    return _cluttered(stock, stock.piece("shelf", lambda: storage.shelf(stock, *size)))


def fireplace(stock: Stock) -> Group:
    main = stock.piece("fireplace", lambda: appliances.fireplace(stock))
    back = -main.size[1] / 2
    return [main, *stock.things_on(around(0.8 * main.size[0]), (back, back + 0.2), main.size[2])]


def garbage_bin(stock: Stock) -> Group:
    return [stock.piece("garbage_bin", lambda: appliances.garbage_bin(stock), height=(0.2, 1.0))]


def refrigerator(stock: Stock) -> Group:
    rng = stock.rng
    size = pick(rng, rng.uniform(0.52, 0.7), rng.uniform(0.52, 0.7), 0.9), rng.uniform(0.58, 0.7), rng.uniform(1.35, 2)
    return [stock.piece("refrigerator", lambda: appliances.refrigerator(stock, *size))]


def washer(stock: Stock) -> Group:
    return _cluttered(stock, stock.piece("washer", lambda: appliances.washer(stock, 0.85)))


def toilet(stock: Stock) -> Group:
    return [stock.piece("toilet", lambda: appliances.toilet(stock))]


def bathtub(stock: Stock) -> Group:
    tub = stock.piece("bathtub", lambda: appliances.bathtub(stock, stock.rng.uniform(1.45, 1.8)))
    return [tub.moved(0, 0, np.pi / 2 * (tub.size[1] > 1.2 * tub.size[0]))]


def wash_basin(stock: Stock) -> Group:
    """On a pedestal, on a cabinet or on the wall, and mostly under a mirror."""
    width, depth, top = stock.rng.uniform([0.4, 0.32, 0.8], [0.65, 0.48, 0.9])
    basin = appliances.basin(stock, width, depth).moved(0, depth / 2, top)
    group = [Piece("sink", basin), Piece(None, appliances.tap(stock, 0.12).moved(0, 0.035, top))]
    style, under = pick(stock.rng, "pedestal", "pedestal", "cabinet", "cabinet", "wall"), basin.bounds[0, 2]
    if style == "pedestal":
        group.append(Piece(None, lathe([(0.11, 0), (0.08, 0.1), (0.09, under)], CERAMIC).moved(y=0.16)))
    if style == "cabinet":
        body = storage.cabinet(stock, width + stock.rng.uniform(0, 0.4), depth, under + 0.01)
        group.append(Piece("cabinet", body, y=depth / 2))
    if stock.chance(0.25):
        unit = storage.Joinery.drawn(stock).unit(stock, around(width), 0.16, (1.25, 1.9), drawers=0)
        return [*group, Piece("cabinet", unit)]
    return [*group, Piece(None, fittings.mirror(stock))]


def floor_clutter(stock: Stock) -> Group:
    return [Piece(None, stock.clutter("floor_clutter", largest=1.2), yaw=stock.rng.normal(0, 0.5))]


def wall_clutter(stock: Stock) -> Group:
    if stock.chance(0.25):
        return [Piece(None, fittings.mirror(stock))]
    if stock.chance(0.25):
        x, z = around(stock.rng.uniform(0.5, 1.1)), stock.rng.uniform(1.2, 1.8)
        return [Piece(None, block(x, (0, 0.2), (z - 0.03, z), stock.board())), *stock.things_on(x, (0, 0.2), z)]
    thing = stock.clutter("wall_clutter", largest=1.0)
    return [Piece(None, thing.moved(z=max(0.3, stock.rng.uniform(1.2, 1.9) - thing.size[2])))]
