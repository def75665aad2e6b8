"""Pictures of a closed room, at one ray a pixel. Light is worked out beforehand and is the same in every view."""

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from scipy.ndimage import gaussian_filter

from nerfdets_ns.synthetic.materials import TILE_PIXELS, patterns
from nerfdets_ns.synthetic.meshes import Mesh
from nerfdets_ns.synthetic.raycast import RayCaster

LIGHT_CELL_METRES = 0.08
PROBE_METRES = 0.1
"""How far off a surface its light is read, so that it does not shade itself."""


class Renderer:
    def __init__(self, mesh: Mesh, size: Float[np.ndarray, "3"], lamp: Float[np.ndarray, "3"]) -> None:
        """The room is centred on the z axis, with its floor at z = 0."""
        self._caster = RayCaster(mesh.positions)
        self._low, self._high = np.array([[-0.5, -0.5, 0], [0.5, 0.5, 1]]) * size + [[-0.2], [0.2]]
        self._light = self._bake_light(size, lamp)
        self._atlas = np.concatenate(list(patterns().values()))

        names = list(patterns())
        looks = np.array([(*m.color, *m.accent, names.index(m.pattern), m.tile_metres) for m in mesh.materials])
        color, accent, pattern, tile_metres = np.split(looks[mesh.material].T, [3, 6, 7])
        towards_lamp = lamp - [0, 0, 1]
        facing = 0.8 + mesh.normals @ (0.13 * towards_lamp / np.linalg.norm(towards_lamp) + [0.08, 0.04, 0.1])
        first, second, third = np.concatenate([mesh.uv.T / tile_metres, facing.T[None]]).swapaxes(0, 1)
        # Triangles run along the last axis, so that every later step works on whole rows.
        tables = first, second - first, third - first, PROBE_METRES * mesh.normals.mean(1).T, color, accent - color
        self._per_triangle = [np.ascontiguousarray(table, dtype=np.float32) for table in (*tables, pattern[0])]

    def render(
        self, origin: Float[np.ndarray, "3"], directions: Float[np.ndarray, "3 height width"]
    ) -> tuple[UInt8[np.ndarray, "height width 3"], Float[np.ndarray, "height width"]]:
        """RGB, and distance in lengths of each direction."""
        shape = directions.shape[1:]
        hits = self._caster.cast(origin, directions.reshape(3, -1).T)
        triangle = hits.triangle.astype(np.intp).reshape(shape)
        distance = np.where(triangle < 0, 0, hits.distance.reshape(shape))
        first, to_second, to_third, probe, color, to_accent, pattern = (
            table.take(triangle, axis=-1, mode="clip") for table in self._per_triangle
        )
        u, v, facing = first + to_second * hits.weights[0].reshape(shape) + to_third * hits.weights[1].reshape(shape)
        column, row = ((coordinate - np.floor(coordinate)) * (TILE_PIXELS - 1) for coordinate in (u, v))
        color += to_accent * cv2.remap(self._atlas, column, row + pattern * TILE_PIXELS, cv2.INTER_LINEAR)
        color *= facing * self._light_at(origin[:, None, None] + distance * directions + probe)
        # A little blur stands in for a lens, and softens the steps along edges.
        return cv2.GaussianBlur(cv2.convertScaleAbs(cv2.merge(list(color)), alpha=255), (3, 3), 0.5), distance

    def _bake_light(self, size: Float[np.ndarray, "3"], lamp: Float[np.ndarray, "3"]) -> torch.Tensor:
        """A grid of brightness, which falls with distance from the lamp and with how enclosed a place is.

        All that lies under the room's relief, seen from above, counts as solid. That shades the floor under a table
        as well as the corners, for one ray a column.
        """
        axes = [
            np.linspace(a, b, round((b - a) / LIGHT_CELL_METRES)) for a, b in zip(self._low, self._high, strict=True)
        ]
        z, y, x = np.meshgrid(*axes[::-1], indexing="ij", sparse=True)
        starts = np.stack(np.broadcast_arrays(x, y, size[2] - 0.01), axis=-1).reshape(-1, 3)
        relief = size[2] - 0.01 - self._caster.cast(starts, np.array([0, 0, -1])).distance.reshape(y.size, x.size)
        outside = (abs(x) > size[0] / 2) | (abs(y) > size[1] / 2) | (z > size[2])
        solid = np.maximum(((relief - z) / LIGHT_CELL_METRES + 0.5).clip(0, 1), outside)
        enclosed = gaussian_filter(solid, 0.15 / LIGHT_CELL_METRES, mode="nearest", truncate=2.5)
        falloff = 0.9 + 0.35 / (1 + ((x - lamp[0]) ** 2 + (y - lamp[1]) ** 2 + (z - lamp[2]) ** 2) / 5)
        return torch.from_numpy(falloff * (1.17 - 0.68 * enclosed)).float()[None, None]

    def _light_at(self, points: Float[np.ndarray, "3 height width"]) -> Float[np.ndarray, "height width"]:
        low, high = (limit.astype(np.float32)[:, None, None] for limit in (self._low, self._high))
        grid = torch.from_numpy((points - low) * (2 / (high - low)) - 1).permute(1, 2, 0)[None, None]
        light = torch.nn.functional.grid_sample(self._light, grid, padding_mode="border", align_corners=True)
        return light[0, 0, 0].numpy()
