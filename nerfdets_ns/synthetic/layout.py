"""Furnishing a room whose walls lie along the x and y axes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy.random import Generator

from nerfdets_ns.geometry.boxes import Boxes, same_class_iou
from nerfdets_ns.synthetic import decor, groups, materials
from nerfdets_ns.synthetic.groups import Piece, boxes_of
from nerfdets_ns.synthetic.materials import pick
from nerfdets_ns.synthetic.meshes import Mesh

MAX_REACH_METRES = 3.1
"""No box gets this far from the middle, so all stay in a detector's grid however the room is turned."""
MIN_PIECES, MAX_PIECES = 6, 10
SPOTS_TRIED = 64

Recipe = Callable[[Generator], list[Piece]]


@dataclass(frozen=True)
class Layout:
    """A room that is centred on the origin, with its floor at z = 0."""

    size: Float[np.ndarray, "3"]
    pieces: tuple[Piece, ...]


def furnish(rng: Generator) -> Layout:
    size = rng.uniform([3.2, 3.2, 2.5], [5.0, 5.0, 2.7])
    plan = _Plan(rng, size)
    wanted = np.clip(round(size[0] * size[1] / 3 + rng.uniform(1, 3.5)), MIN_PIECES, MAX_PIECES)
    for recipe in _wish_list(rng):
        group = recipe(rng)
        if _count(plan.pieces + group) <= MAX_PIECES:
            plan.stand(group, against_wall=recipe is not groups.dining)
        if _count(plan.pieces) >= wanted:
            break
    if _count(plan.pieces) < MIN_PIECES:
        return furnish(rng)
    for hanging in (decor.door, decor.window, *[decor.picture] * rng.integers(1, 4)):
        plan.hang(hanging(rng))
    return Layout(size, (*plan.pieces, *_shell(rng, size)))


def _wish_list(rng: Generator) -> Iterator[Recipe]:
    """Large things come first, while there is space for them."""
    bedroom = groups.bed, pick(rng, groups.desk, groups.lounge)
    living_room = groups.lounge, pick(rng, groups.dining, groups.desk, groups.lounge)
    kitchen = pick(rng, groups.dining, groups.dining, groups.bar), groups.refrigerator, groups.lounge
    studio = groups.bed, groups.refrigerator, pick(rng, groups.bar, groups.desk, groups.lounge)
    yield from pick(rng, bedroom, bedroom, living_room, kitchen, kitchen, studio)
    fillers = groups.shelf, groups.shelf, groups.sideboard, groups.wardrobe, groups.stool
    yield from (fillers[index] for index in rng.permutation(len(fillers)))
    yield from (groups.chair, groups.stool, groups.chair)


def _count(pieces: list[Piece]) -> int:
    return sum(piece.label is not None for piece in pieces)


def _shell(rng: Generator, size: Float[np.ndarray, "3"]) -> Iterator[Piece]:
    yield Piece(None, decor.floor_and_ceiling(rng, *size))
    paper = materials.wallpaper(rng)
    for side, covering in enumerate((pick(rng, paper, materials.wallpaper(rng)), paper, paper, paper)):
        wall = Piece(None, decor.wall(size[side % 2], size[2], covering), y=-size[1 - side % 2] / 2)
        yield wall.moved(0, 0, side * np.pi / 2)


class _Plan:
    """The pieces so far, and the space that they claim. What finds no free spot is left out."""

    def __init__(self, rng: Generator, size: Float[np.ndarray, "3"]) -> None:
        self.rng, self.size = rng, size
        self.pieces: list[Piece] = []
        self.claims = np.zeros((0, 7))

    def stand(self, group: list[Piece], *, against_wall: bool) -> None:
        corners = boxes_of(group).corners().flatten(0, 1).numpy()
        # Some floor stays clear in front, so that doors open and nothing is hidden.
        low, high = corners.min(0) - [0.05, 0.03, 0], corners.max(0) + np.array([0.05, 0.4 * against_wall, 0])
        askew = self.rng.normal(0, 0.04 if against_wall else 0.25, SPOTS_TRIED)
        self._place(group, low, high, askew, gap=(0.03, 0.1) if against_wall else (0.2, 1.4))

    def hang(self, mesh: Mesh) -> None:
        low, high = mesh.bounds + np.array([[-0.05, 0, 0], [0.05, 0.35, 0]])
        self._place([Piece(None, mesh)], low, high, np.zeros(SPOTS_TRIED), gap=(0, 0))

    def _place(
        self,
        group: list[Piece],
        low: Float[np.ndarray, "3"],
        high: Float[np.ndarray, "3"],
        askew: Float[np.ndarray, " spot"],
        gap: tuple[float, float],
    ) -> None:
        """Claims a box from `low` to `high` in the group's frame, with its back a `gap` from any wall."""
        middle, extent = (low + high) / 2, high - low
        side = self.rng.integers(4, size=SPOTS_TRIED)
        cos, sin = abs(np.cos(askew)), abs(np.sin(askew))
        slack_along = (self.size[side % 2] - cos * extent[0] - sin * extent[1]) / 2
        slack_across = (self.size[1 - side % 2] - sin * extent[0] - cos * extent[1]) / 2
        # Clipping draws furniture into the corners, as people do.
        along = slack_along * self.rng.uniform(-1.25, 1.25, SPOTS_TRIED).clip(-1, 1)
        across = np.minimum(self.rng.uniform(*gap, SPOTS_TRIED) - slack_across, 0)
        # A factor of i is a quarter turn, from one wall to the next.
        place, yaw = (along + 1j * across) * 1j**side, side * np.pi / 2 + askew
        spots = np.column_stack([place.real, place.imag, np.tile([middle[2], *extent], (SPOTS_TRIED, 1)), yaw])
        boxes = _as_boxes(spots)
        free = (slack_along > 0) & (slack_across > 0)
        free &= (boxes.corners()[..., :2].norm(dim=-1) < MAX_REACH_METRES).all(1).numpy()
        free &= (same_class_iou(boxes, _as_boxes(self.claims)) < 1e-9).all(1).numpy()
        if free.any():
            spot = spots[free.argmax()]
            self.claims = np.vstack([self.claims, spot])
            self.pieces += [piece.moved(-middle[0], -middle[1]).moved(*spot[[0, 1, 6]]) for piece in group]


def _as_boxes(rows: Float[np.ndarray, "box 7"]) -> Boxes:
    """Each row is a centre, a size and a yaw."""
    return Boxes.of(rows[:, :3], rows[:, 3:6], np.zeros(len(rows)), rows[:, 6])
