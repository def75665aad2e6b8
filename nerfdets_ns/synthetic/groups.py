"""Furniture that belongs together, such as a table with its chairs. A group has its back to -y."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from numpy.random import Generator

from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.synthetic import decor, furniture
from nerfdets_ns.synthetic.materials import pick
from nerfdets_ns.synthetic.meshes import Mesh, merge, rotation

CLASSES = ("bed", "cabinet", "chair", "refrigerator", "shelf", "sofa", "stool", "table")


@dataclass(frozen=True)
class Piece:
    """A mesh in its own frame, and the place of that frame."""

    label: str | None
    """None for decor."""
    mesh: Mesh
    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0

    @property
    def size(self) -> Float[np.ndarray, "3"]:
        return self.mesh.size

    @property
    def center(self) -> Float[np.ndarray, "3"]:
        return rotation(self.yaw) @ self.mesh.bounds.mean(0) + [self.x, self.y, 0]

    def moved(self, x: float, y: float, yaw: float = 0.0) -> "Piece":
        turned_x, turned_y, _ = rotation(yaw) @ [self.x, self.y, 0]
        return replace(self, x=turned_x + x, y=turned_y + y, yaw=self.yaw + yaw)


def boxes_of(pieces: Sequence[Piece], classes: Sequence[str] = CLASSES) -> Boxes:
    """The tight boxes of the pieces that have a label."""
    labelled = [piece for piece in pieces if piece.label]
    return Boxes.of(
        [piece.center for piece in labelled],
        [piece.size for piece in labelled],
        [classes.index(piece.label) for piece in labelled],
        [piece.yaw for piece in labelled],
    )


def mesh_of(pieces: Sequence[Piece]) -> Mesh:
    return merge([piece.mesh.moved(piece.x, piece.y, yaw=piece.yaw) for piece in pieces])


def bed(rng: Generator) -> list[Piece]:
    main = Piece("bed", furniture.bed(rng))
    if rng.random() < 0.5:
        return [main]
    stand = Piece("cabinet", furniture.cabinet(rng, *rng.uniform([0.42, 0.36, 0.48], [0.55, 0.45, 0.65])))
    side = pick(rng, -1, 1)
    x, y = (main.size[0] + stand.size[0]) / 2 + 0.06, main.mesh.bounds[0, 1] - stand.mesh.bounds[0, 1]
    return [main, *(piece.moved(side * x, y) for piece in _cluttered(rng, stand))]


def lounge(rng: Generator) -> list[Piece]:
    sofa = Piece("sofa", furniture.sofa(rng))
    if rng.random() < 0.35:
        return [sofa]
    table = _table(rng, (0.8, 0.5, 0.38), (1.2, 0.7, 0.5), round_chance=0.25)
    if rng.random() < 0.7:
        table.append(Piece(None, decor.rug(rng, sofa.size[0] * 0.9, table[0].size[1] + 0.45)))
    y, yaw = (sofa.size[1] + table[0].size[1]) / 2 + rng.uniform(0.25, 0.4), rng.normal(0, 0.05)
    return [sofa, *(piece.moved(0, y, yaw) for piece in table)]


def dining(rng: Generator) -> list[Piece]:
    table = _table(rng, (0.9, 0.7, 0.72), (1.5, 0.9, 0.78), round_chance=0.3)
    chair = Piece("chair", furniture.chair(rng))
    sides = pick(rng, (0, 2), (0, 2), (1, 3), (0, 1), (0, 1, 2), (0, 2, 3))
    return table + [_drawn_up(rng, chair, table[0], side) for side in sides]


def desk(rng: Generator) -> list[Piece]:
    table = _table(rng, (1.0, 0.55, 0.72), (1.5, 0.72, 0.78))
    return [*table, _drawn_up(rng, Piece("chair", furniture.chair(rng)), table[0], 0)]


def bar(rng: Generator) -> list[Piece]:
    table = _table(rng, (1.2, 0.5, 0.88), (1.5, 0.62, 1.02))
    seat = Piece("stool", furniture.stool(rng, (0.6, 0.74)))
    return table + [_drawn_up(rng, seat, table[0], 0).moved(x, 0) for x in (-0.39, 0.39)]


def sideboard(rng: Generator) -> list[Piece]:
    return _cluttered(rng, Piece("cabinet", furniture.cabinet(rng, *rng.uniform([0.7, 0.38, 0.7], [1.6, 0.58, 1.15]))))


def wardrobe(rng: Generator) -> list[Piece]:
    return [Piece("cabinet", furniture.cabinet(rng, *rng.uniform([0.8, 0.48, 1.75], [1.5, 0.62, 2.15])))]


def shelf(rng: Generator) -> list[Piece]:
    return [Piece("shelf", furniture.shelf(rng))]


def refrigerator(rng: Generator) -> list[Piece]:
    return [Piece("refrigerator", furniture.refrigerator(rng))]


def chair(rng: Generator) -> list[Piece]:
    return [Piece("chair", furniture.chair(rng), yaw=rng.normal(0, 0.4))]


def stool(rng: Generator) -> list[Piece]:
    return [Piece("stool", furniture.stool(rng), yaw=rng.normal(0, 0.4))]


def _table(rng: Generator, least: Sequence[float], most: Sequence[float], round_chance: float = 0.0) -> list[Piece]:
    width, depth, height = rng.uniform(least, most)
    if rng.random() < round_chance:
        width = depth = depth + 0.15
    return _cluttered(rng, Piece("table", furniture.table(rng, width, depth, height)))


def _cluttered(rng: Generator, piece: Piece) -> list[Piece]:
    """The piece, then any small things that stand on it."""
    width, _, height = piece.size
    spots = [x for x in ((-width / 4, width / 4) if width > 0.7 else (0,)) if rng.random() < 0.6]
    things = [decor.trinket(rng).moved(x, rng.uniform(-0.05, 0.05), height) for x in spots]
    return [piece, Piece(None, merge(things))] if things else [piece]


def _drawn_up(rng: Generator, seat: Piece, table: Piece, side: int) -> Piece:
    """A seat that faces a table, a little askew. Sides count anticlockwise from the table's front."""
    seat = replace(seat, yaw=np.pi + rng.uniform(-0.3, 0.3))
    reach = abs(rotation(seat.yaw)[1]) @ seat.size / 2 - seat.center[1]
    distance = table.size[1 - side % 2] / 2 + reach + rng.uniform(0.02, 0.12)
    return seat.moved(rng.uniform(-0.06, 0.06), distance).moved(0, 0, side * np.pi / 2)
