"""An endless, seeded assortment of things: generated shapes, furniture and scans, all bent, turned and repainted."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from nerfdets_ns.synthetic import shapes
from nerfdets_ns.synthetic.assets import recolored
from nerfdets_ns.synthetic.labels import LABEL_PIXELS, glaze, plastic
from nerfdets_ns.synthetic.materials import pick
from nerfdets_ns.synthetic.meshes import rotation
from nerfdets_ns.synthetic.models import Model, Picture, join
from nerfdets_ns.synthetic.primitives import arc, cuboid, ellipsoid, labelled, rod, turned
from recipes.objects.models import Models

MIN_PHOTO_PIXELS, MIN_PHOTO_CONTRAST = 96, 25


@dataclass(frozen=True)
class Assortment:
    models: Models

    def draw(self, rng: Generator) -> Model:
        """In the unit cube, and mostly at its centre."""
        sources = self._packaging, _shape, _lathed, _lump, _heap, self._furniture, self._scan
        model = sources[rng.choice(len(sources), p=[0.2, 0.18, 0.14, 0.05, 0.08, 0.16, 0.19])](rng)
        model = replace(model, pictures=tuple(self._with_photos(rng, picture) for picture in model.pictures))
        model = recolored(rng, model) if rng.random() < 0.4 else model
        model = _mottled(rng, _bent(rng, model.fitted()) if rng.random() < 0.3 else model.fitted())
        stretch = np.exp(rng.uniform(-0.25, 0.25, 3))[pick(rng, [0, 0, 2], [0, 0, 2], [0, 1, 2])]
        yaw = pick(rng, rng.uniform(0, 2 * np.pi), rng.integers(4) * np.pi / 2 + rng.normal(0, 0.1))
        lean = rng.choice([0, np.pi / 2, rng.uniform(0, 2 * np.pi)], p=[0.8, 0.12, 0.08])
        model = model.transformed(rotation(yaw, lean) @ np.diag(stretch * [pick(rng, 1, -1), 1, 1])).fitted()
        if rng.random() < 0.8:
            return model
        # OmniObject3D does not centre its scans, and the cube of a user's own object is an estimate.
        offset = rng.uniform(-0.2, 0.2, 3)
        return model.shifted(*offset).transformed(np.eye(3) * rng.uniform(0.9, 1) / (1 + abs(offset).max()))

    def _packaging(self, rng: Generator) -> Model:
        return pick(rng, shapes.bottle, shapes.box, shapes.can)(rng)

    def _furniture(self, rng: Generator) -> Model:
        model = pick(rng, *self.models.furniture)
        return _repainted(rng, model) if rng.random() < 0.5 else model

    def _scan(self, rng: Generator) -> Model:
        model = pick(rng, *self.models.scans)
        return labelled(rng, model.fitted()) if rng.random() < 0.1 else model

    @cached_property
    def _photos(self) -> list[Picture]:
        """The models' textures that have something to show. The scans' count for half."""
        scanned, others = (
            [one for model in models for one in model.pictures if min(one.shape[:2]) >= MIN_PHOTO_PIXELS]
            for models in (self.models.scans, self.models.furniture)
        )
        scanned, others = (
            [one for one in some if one.std((0, 1)).mean() > MIN_PHOTO_CONTRAST] for some in (scanned, others)
        )
        return others + scanned * max(1, len(others) // max(1, len(scanned)))

    def _with_photos(self, rng: Generator, picture: Picture) -> Picture:
        """A generated label gets pieces of real textures, and some blur, since print is seldom as crisp as it."""
        if picture.shape[:2] != (LABEL_PIXELS, 3 * LABEL_PIXELS) or not self._photos:
            return picture
        picture = picture.copy()
        for x, y, width, height in rng.integers([0, 0, 40, 30], [700, 200, 260, 170], (rng.integers(6), 4)).tolist():
            photo, place = pick(rng, *self._photos), picture[y : y + height, x : x + width]
            top, left = rng.integers(0, np.array(photo.shape[:2]) * 2 // 3)
            piece = photo[top : top + len(photo) // 3, left : left + photo.shape[1] // 3]
            place[:] = cv2.resize(piece, place.shape[1::-1])
        return cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.3, 1.2))


def _shape(rng: Generator) -> Model:
    return pick(rng, *shapes.SHAPES.values())(rng)


def _lathed(rng: Generator) -> Model:
    """A jar, vase, jug or flask: any outline, round or squarish, open or closed, and perhaps with handles."""
    knots, height = rng.integers(3, 7), rng.uniform(0.8, 2.6)
    radii = rng.uniform(0.45, 0.8) * np.exp(rng.normal(0, pick(rng, 0.05, 0.15, 0.35), knots))
    radii[-1] *= pick(rng, 1, 1, rng.uniform(0.2, 0.8))
    levels = np.linspace(0, height, 17)
    places = np.r_[0, np.sort(rng.uniform(0.05, 0.95, knots - 2)), 1] * height
    wall, finish = np.column_stack([PchipInterpolator(places, radii)(levels), levels]), pick(rng, plastic, glaze)(rng)
    low, high = pick(rng, (1, 16), (rng.integers(1, 6), rng.integers(9, 16)))
    band = turned(wall[low : high + 1], finish)
    parts = [turned([(0, 0), *wall[: low + 1]], finish), labelled(rng, band) if rng.random() < 0.55 else band]
    if rng.random() < 0.4:
        lining = wall[:0:-1] * [0.92, 1]
        parts.append(turned([*wall[high:], *lining, (0, lining[-1, 1])], finish))
    else:
        parts.append(turned([*wall[high:], (0, height + rng.uniform(0, 0.15))], finish))
        if rng.random() < 0.6:
            parts.append(rod(radii[-1] * rng.uniform(0.2, 1.1), height, height + rng.uniform(0.05, 0.4), plastic(rng)))
    body = join(parts)
    x, y, z = np.moveaxis(body.positions, -1, 0)
    power = pick(rng, 2, 2, rng.uniform(2, 8))
    squaring = (np.hypot(x, y) + 1e-9) / ((abs(x) ** power + abs(y) ** power) ** (1 / power) + 1e-9)
    parts = [
        replace(body, positions=np.stack([x * squaring, y * squaring * pick(rng, 1, 1, rng.uniform(0.4, 1)), z], -1))
    ]
    if rng.random() < 0.3:
        handle = arc(height * rng.uniform(0.15, 0.38), rng.uniform(0.04, 0.1), 1.1 * np.pi, finish)
        handle = handle.transformed(np.diag([rng.uniform(0.6, 1.2), 1.5, 1]) @ rotation(0, np.pi / 2))
        handle = handle.shifted(wall[4:13, 0].min(), z=height * rng.uniform(0.45, 0.6))
        parts += pick(rng, [handle], [handle], [handle, handle.transformed(rotation(np.pi))])
    return join(parts)


def _lump(rng: Generator) -> Model:
    """A loaf, a root or a stone."""
    ball = ellipsoid((1, 1, 1), glaze(rng))
    swell = 1 + rng.uniform(0.03, 0.2) * _waves(rng, ball, 2.5) + rng.uniform(0, 0.04) * _waves(rng, ball, 7)
    return _bent(rng, replace(ball, positions=ball.positions * swell * rng.uniform(0.35, 1, 3)))


def _heap(rng: Generator) -> Model:
    """Solids that run into each other, as a toy's or a tool's parts do. Most heaps are symmetric."""
    finishes, parts, place = [pick(rng, plastic, plastic, glaze)(rng) for _ in range(3)], [], np.zeros(3)
    for _ in range(rng.integers(2, 7)):
        size, finish = np.exp(rng.uniform(-1.9, 0, 3)), pick(rng, *finishes)
        part = (
            lambda size, finish: cuboid((2 * size).tolist(), finish, size.min() * rng.uniform(0.05, 0.9)),
            lambda size, finish: ellipsoid(size.tolist(), finish),
            lambda size, finish: rod(size[:2].min(), -size.max(), size.max(), finish),
        )[rng.integers(3)](size, finish)
        part = labelled(rng, part) if rng.random() < 0.12 else part
        turn = Rotation.from_euler("XY", [pick(rng, 0, np.pi / 2), pick(rng, 0, np.pi / 2, rng.uniform(0, np.pi))])
        parts.append(part.transformed(turn.as_matrix()).shifted(*place))
        place = 0.8 * pick(rng, *parts).positions[rng.integers(12), 0] * [1, pick(rng, 0, 0, 1), 1]
    heap = join(parts)
    return join([heap, heap.transformed(np.diag([1, -1, 1]))]) if rng.random() < 0.6 else heap


def _repainted(rng: Generator, model: Model) -> Model:
    """Most furniture is white or grey. Each of its colours gives way to a stronger one, or stays."""
    _, material = np.unique(model.colors[:, 0] @ [1, 300, 90_000], return_inverse=True)
    paints = np.array([plastic(rng).color for _ in range(8)])[material % 8, None]
    return replace(model, colors=np.where((rng.random(8) < 0.7)[material % 8, None, None], paints, model.colors))


def _bent(rng: Generator, model: Model) -> Model:
    """Tapered and bowed along one axis."""
    along = model.positions[..., (axis := rng.integers(3)), None]
    across = np.arange(3) != axis
    taper, bow = rng.uniform(-0.25, 0.25), rng.normal(0, 0.12, 3)
    return replace(model, positions=model.positions + across * (taper * along * model.positions + bow * along**2))


def _mottled(rng: Generator, model: Model) -> Model:
    """A scan's texture keeps the light and shade of the place where it was made."""
    shade = rng.uniform(0.85, 1.25) + rng.uniform(0, 0.08) * _waves(rng, model, 2)
    return replace(model, colors=model.colors * shade)


def _waves(rng: Generator, model: Model, frequency: float) -> np.ndarray:
    """Smooth noise of about unit size at each corner."""
    return np.sin(model.positions @ rng.normal(0, frequency, (3, 4)) + rng.uniform(0, 7, 4)).sum(-1, keepdims=True) / 2
