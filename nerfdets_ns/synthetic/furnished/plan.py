"""A room's walls, and the search for a free place along them or between them."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float
from numpy.random import Generator

from nerfdets_ns.synthetic.furnished.fittings import WALL_METRES
from nerfdets_ns.synthetic.furnished.groups import Group, moved
from nerfdets_ns.synthetic.groups import Piece
from nerfdets_ns.synthetic.materials import Material
from nerfdets_ns.synthetic.meshes import Span, block, merge, rotation

SPOTS_TRIED = 30
RUG_METRES = 0.02


@dataclass
class Wall:
    """In its own frame it runs along +x from 0, with the room towards +y."""

    start: complex
    end: complex
    openings: list[tuple[Span, Span]] = field(default_factory=list)

    @property
    def length(self) -> float:
        return abs(self.end - self.start)

    def bearing(self, group: Group) -> Group:
        return moved(group, self.start.real, self.start.imag, float(np.angle(self.end - self.start)))

    def built(self, height: float, covering: Material, trim: Material, skirting: float) -> Group:
        parts, done = [], 0.0
        for x, z in [*sorted(self.openings), ((self.length, self.length), (height, height))]:
            solid = [((done, x[0]), (0, height)), (x, (0, z[0])), (x, (z[1], height))]
            for along, up in (part for part in solid if min(np.ptp(part, axis=1)) > 0):
                # Its ends stay a hair short, or at an outer corner they would lie in the next wall's face.
                ends = max(along[0], 1e-4), min(along[1], self.length - 1e-4)
                parts.append(block(ends, (-WALL_METRES, 0), up, covering))
                parts += [block(along, (0, 0.015), (0, skirting), trim)] * (up[0] == 0)
            done = x[1]
        return self.bearing([Piece(None, merge(parts))])


class Plan:
    """What finds no free place is left out."""

    def __init__(self, rng: Generator, size: Float[np.ndarray, "3"], notch: tuple[float, float] | None) -> None:
        """The floor runs from the origin to `size`. A notch takes a rectangle out of the far corner."""
        self.rng, self.size = rng, size
        self.pieces: Group = []
        width, depth, height = size
        corners, self._claims = [0j, width + 0j, complex(width, depth), depth * 1j], np.zeros((0, 2, 3))
        if notch:
            x, y = width - notch[0], depth - notch[1]
            corners[2:3] = complex(width, y), complex(x, y), complex(x, depth)
            self._claims = np.array([[(x, y, 0), (width, depth, height)]])
        self.walls = [Wall(start, end) for start, end in zip(corners, [*corners[1:], corners[0]], strict=True)]

    def put(self, group: Group, claims: Float[np.ndarray, "claim 2 3"] | None = None) -> None:
        self.pieces += group
        self._claims = np.concatenate([self._claims, hulls(group) if claims is None else claims])

    def against_wall(
        self, group: Group, *, clear: float = 0.45, gap: Span = (0.01, 0.08), set_in: bool = False
    ) -> tuple[Wall, float] | None:
        """Keeps `clear` metres free in front. A group that is `set_in` has the wall's face at y = 0.

        It returns the wall, and the place of the group's x = 0 along it.
        """
        own = hulls(group)
        low, high = own[:, 0].min(0), own[:, 1].max(0)
        if set_in:
            own[:, 0, 1] = own[:, 0, 1].clip(min=0.002)
        own[:, 1, 1] += clear
        lengths = np.array([wall.length for wall in self.walls])
        for index in self.rng.choice(len(lengths), SPOTS_TRIED, p=lengths / lengths.sum()):
            wall = self.walls[index]
            if (slack := wall.length - (high[0] - low[0]) - 0.04) < 0:
                continue
            # Clipping draws furniture into the corners, as people do.
            x = 0.02 - low[0] + slack * np.clip(self.rng.uniform(-0.15, 1.15), 0, 1)
            y = 0.0 if set_in else self.rng.uniform(*gap) - low[1]
            turn = rotation(float(np.angle(wall.end - wall.start)))
            claims = np.sort((own + np.array([x, y, 0])) @ turn.T + [wall.start.real, wall.start.imag, 0], axis=1)
            if self._are_free(claims):
                self.put(wall.bearing(moved(group, x, y)), claims)
                return wall, x
        return None

    def in_the_open(self, group: Group, *, askew: float = 0.05) -> bool:
        for _ in range(SPOTS_TRIED):
            yaw = self.rng.integers(4) * np.pi / 2 + self.rng.normal(0, askew)
            x, y = self.rng.uniform(0.3, self.size[:2] - 0.3)
            placed = moved(group, x, y, yaw)
            if self._are_free(hulls(placed)):
                self.put(placed)
                return True
        return False

    def _are_free(self, claims: Float[np.ndarray, "claim 2 3"]) -> bool:
        inside = ((claims[:, 0] > -1e-3) & (claims[:, 1] < self.size + 1e-3))[:, :2].all()
        low = np.maximum(claims[:, None, 0], self._claims[:, 0])
        high = np.minimum(claims[:, None, 1], self._claims[:, 1])
        return bool(inside and (claims[:, 1, 2] < self.size[2]).all() and not (high - low > RUG_METRES).all(-1).any())


def hulls(group: Group) -> Float[np.ndarray, "piece 2 3"]:
    """The least and greatest corner of an unturned box around each piece."""
    halves = np.array([abs(rotation(piece.yaw)) @ piece.size / 2 for piece in group])
    return np.array([piece.center for piece in group])[:, None] + halves[:, None] * [[-1], [1]]
