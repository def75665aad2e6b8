"""An object's triangles with their colours and pictures, whether it was generated or read from a file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8
from numpy.typing import ArrayLike

Picture = UInt8[np.ndarray, "rows columns 3"]

EXTENT = 0.99
BLANK = np.full((1, 1, 3), 255, np.uint8)


@dataclass(frozen=True, eq=False)
class Model:
    positions: Float[np.ndarray, "triangle corner 3"]
    colors: Float[np.ndarray, "triangle corner 3"]
    """RGB, from 0 to 1, by which the picture is multiplied."""
    uv: Float[np.ndarray, "triangle corner 2"]
    """(0, 0) is the picture's bottom left corner and (1, 1) its top right. Beyond them it repeats."""
    picture: Int[np.ndarray, " triangle"]
    pictures: tuple[Picture, ...]

    @staticmethod
    def of(
        positions: Float[np.ndarray, "triangle corner 3"],
        colors: ArrayLike = 1.0,
        uv: ArrayLike = 0.0,
        picture: Picture = BLANK,
    ) -> "Model":
        count = len(positions)
        colors, uv = np.broadcast_to(colors, (count, 3, 3)), np.broadcast_to(uv, (count, 3, 2))
        return Model(positions, colors, uv, np.zeros(count, int), (picture,))

    def transformed(self, matrix: Float[np.ndarray, "3 3"]) -> "Model":
        return replace(self, positions=(self.positions.reshape(-1, 3) @ matrix.T).reshape(-1, 3, 3))

    def shifted(self, x: float = 0.0, y: float = 0.0, z: float = 0.0) -> "Model":
        return replace(self, positions=self.positions + np.array([x, y, z]))

    def fitted(self) -> "Model":
        """Centred, and scaled so that the largest |coordinate| is `EXTENT`."""
        low, high = self.positions.min((0, 1)), self.positions.max((0, 1))
        return replace(self, positions=(self.positions - (low + high) / 2) * (2 * EXTENT / (high - low).max()))


def join(models: Sequence[Model]) -> Model:
    """One model, which holds a picture once however many parts share it."""
    pictures = {id(picture): picture for model in models for picture in model.pictures}
    places = {key: place for place, key in enumerate(pictures)}
    return Model(
        np.concatenate([model.positions for model in models]),
        np.concatenate([model.colors for model in models]),
        np.concatenate([model.uv for model in models]),
        np.concatenate([np.take([places[id(own)] for own in model.pictures], model.picture) for model in models]),
        tuple(pictures.values()),
    )


def shrunk(picture: Picture, most: int) -> Picture:
    rows, columns = picture.shape[:2]
    return cv2.resize(picture, (min(columns, most), min(rows, most)), interpolation=cv2.INTER_AREA)


def face_normals(positions: Float[np.ndarray, "triangle corner 3"]) -> Float[np.ndarray, "triangle 3"]:
    """Each is as long as twice its triangle's area."""
    return np.cross(positions[:, 1] - positions[:, 0], positions[:, 2] - positions[:, 0])
