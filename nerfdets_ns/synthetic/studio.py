"""Pictures of one object against nothing, under a soft light that is the same in every view."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numpy.typing import ArrayLike

from nerfdets_ns.synthetic.models import Model, face_normals, shrunk
from nerfdets_ns.synthetic.raycast import Hits, RayCaster

AMBIENT = 0.78
LIGHT = (0.13, -0.09, 0.17)
"""A surface's brightness is the ambient light, plus this times its normal."""
CREASE_COSINE = 0.85
SUBPIXELS = np.array([[0.2, 0.4], [0.4, -0.2], [-0.4, 0.2], [-0.2, -0.4]], np.float32)
"""With the pixel's centre, an even lattice in which no two samples share a row or a column."""


class Studio:
    def __init__(self, model: Model, intrinsics: Float[np.ndarray, "3 3"], size: int, light: ArrayLike = LIGHT) -> None:
        self._caster, self._size = RayCaster(model.positions), size
        self._camera_from_image = np.linalg.inv(intrinsics)
        row, column = np.indices((size, size), np.float32).reshape(2, -1) + 0.5
        self._centers = np.stack([column, row, np.ones_like(row)], axis=1)

        # Detail that falls between the samples would only flicker from view to view.
        pictures = [shrunk(picture, 4 * size) for picture in model.pictures]
        self._texels = np.concatenate([picture.reshape(-1, 3) for picture in pictures]).T.copy()
        rows, columns = np.array([picture.shape[:2] for picture in pictures]).T
        self._places = np.stack([np.cumsum(rows * columns) - rows * columns, rows, columns])[:, model.picture]

        faces = face_normals(model.positions)
        lit = _corner_normals(model.positions, faces) @ np.asarray(light)
        first, second, third = np.concatenate([model.uv, lit[..., None], model.colors], axis=-1).transpose(1, 2, 0)
        planes = np.vstack([faces.T, -(faces * model.positions[:, 0]).sum(1)])
        # Triangles run along the last axis, so that every later step works on whole rows.
        tables = first, second - first, third - first, planes
        *self._corners, self._planes = (np.ascontiguousarray(table, dtype=np.float32) for table in tables)

    def render(
        self, world_from_camera: Float[np.ndarray, "4 4"]
    ) -> tuple[UInt8[np.ndarray, "size size 4"], Float[np.ndarray, "size size"]]:
        """RGBA with straight alpha, and the z-depth at each pixel's centre, 0 on the background."""
        size, origin = self._size, world_from_camera[:3, 3]
        world_from_image = (world_from_camera[:3, :3] @ self._camera_from_image).astype(np.float32)
        directions = self._centers @ world_from_image.T
        central = self._caster.cast(origin, directions)
        seen = (central.triangle >= 0).reshape(size, size)

        # Most of the image is empty, so only the object and its surroundings get more rays.
        near = np.flatnonzero(cv2.dilate(seen.astype(np.uint8), np.ones((5, 5), np.uint8)))
        # One side of a triangle is as good as the other, since meshes are often open or inside out.
        sides = np.sign(np.append(origin, 1).astype(np.float32) @ self._planes)
        total = self._shade(central, sides)[:, near]
        if len(near):
            for step in SUBPIXELS @ world_from_image[:, :2].T:
                total += self._shade(self._caster.cast(origin, directions[near] + step), sides)
        total[:3] /= total[3].clip(min=1)
        total[3] *= 255 / (1 + len(SUBPIXELS))
        rgba = np.zeros((size * size, 4), np.uint8)
        rgba[near] = np.rint(total.T).clip(0, 255)
        return rgba.reshape(size, size, 4), np.where(seen, central.distance.reshape(size, size), np.float32(0))

    def _shade(self, hits: Hits, sides: Float[np.ndarray, " triangle"]) -> Float[np.ndarray, "4 ray"]:
        """RGB from 0 to 255 and a 1 for each ray that met the object, and zeros for the others."""
        met = np.flatnonzero(hits.triangle >= 0)
        triangle = hits.triangle[met].astype(np.intp)
        first, to_second, to_third = (table.take(triangle, axis=1) for table in self._corners)
        values = first + to_second * hits.weights[0][met] + to_third * hits.weights[1][met]
        (u, v, lit), color = values[:3], values[3:]
        start, rows, columns = self._places.take(triangle, axis=1)
        row, column = (
            np.minimum(((place - np.floor(place)) * count).astype(np.intp), count - 1)
            for place, count in ((-v, rows), (u, columns))
        )
        color *= self._texels.take(start + row * columns + column, axis=1) * (AMBIENT + sides[triangle] * lit)
        shaded = np.zeros((4, len(hits.triangle)), np.float32)
        for channel, value in zip(shaded, (*color, 1), strict=True):
            channel[met] = value
        return shaded


def _corner_normals(
    positions: Float[np.ndarray, "triangle corner 3"], faces: Float[np.ndarray, "triangle 3"]
) -> Float[np.ndarray, "triangle corner 3"]:
    """Unit normals, smooth across texture seams and sharp at creases."""

    def unit(vectors: np.ndarray) -> np.ndarray:
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-20)

    cells = np.rint(positions.reshape(-1, 3) * 2**16).astype(np.int64)
    _, vertex = np.unique(cells @ [1, 2**20, 2**40], return_inverse=True)
    sums = np.stack([np.bincount(vertex, axis.repeat(3)) for axis in faces.T], axis=1)
    smooth, flat = unit(sums)[vertex].reshape(-1, 3, 3), unit(faces)[:, None]
    return np.where((smooth * flat).sum(-1, keepdims=True) > CREASE_COSINE, smooth, flat)
