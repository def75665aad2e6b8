"""Triangle meshes with materials, and the two solids from which every shape is put together."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from jaxtyping import Float, Int, Shaped
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull

from nerfdets_ns.synthetic.materials import Material

Span = tuple[float, float]

LATHE_SIDES = 16


@dataclass(frozen=True)
class Mesh:
    positions: Float[np.ndarray, "triangle corner 3"]
    normals: Float[np.ndarray, "triangle corner 3"]
    uv: Float[np.ndarray, "triangle corner 2"]
    """In metres along the surface."""
    material: Int[np.ndarray, " triangle"]
    materials: tuple[Material, ...]

    @cached_property
    def bounds(self) -> Float[np.ndarray, "2 3"]:
        axes = self.positions.reshape(-1, 3).T.copy()  # NumPy reduces long rows far faster than long columns.
        return np.stack([axes.min(1), axes.max(1)])

    def moved(self, x: float = 0.0, y: float = 0.0, z: float = 0.0, *, yaw: float = 0.0, lean: float = 0.0) -> "Mesh":
        """Leant back towards -y, then turned about +z, then shifted."""
        matrix = rotation(yaw, lean).T
        positions, normals = (
            (vectors.reshape(-1, 3) @ matrix).reshape(-1, 3, 3) for vectors in (self.positions, self.normals)
        )
        return replace(self, positions=positions + np.array([x, y, z]), normals=normals)

    def stretched(self, factors: ArrayLike) -> "Mesh":
        """About the origin, by one factor or by one for each axis."""
        scale = np.asarray(factors, self.positions.dtype)
        return replace(self, positions=self.positions * scale, normals=self.normals / scale)

    @property
    def size(self) -> Float[np.ndarray, "3"]:
        return self.bounds[1] - self.bounds[0]


def rotation(yaw: float, lean: float = 0.0) -> Float[np.ndarray, "3 3"]:
    """About +x by `lean`, then about +z by `yaw`."""
    (cos, cos_lean), (sin, sin_lean) = np.cos([yaw, lean]), np.sin([yaw, lean])
    return np.array(
        [[cos, -sin * cos_lean, sin * sin_lean], [sin, cos * cos_lean, -cos * sin_lean], [0, sin_lean, cos_lean]]
    )


def merge(meshes: Sequence[Mesh]) -> Mesh:
    starts = itertools.accumulate((len(mesh.materials) for mesh in meshes), initial=0)
    return Mesh(
        np.concatenate([mesh.positions for mesh in meshes]),
        np.concatenate([mesh.normals for mesh in meshes]),
        np.concatenate([mesh.uv for mesh in meshes]),
        np.concatenate([mesh.material + start for mesh, start in zip(meshes, starts, strict=False)]),
        tuple(material for mesh in meshes for material in mesh.materials),
    )


def box_uv(
    corners: Shaped[np.ndarray, "triangle corner 3"], normals: Float[np.ndarray, "triangle 3"]
) -> Shaped[np.ndarray, "triangle corner 2"]:
    """Each corner's two coordinates across the axis that its triangle faces most."""
    across = np.array([[1, 2], [0, 2], [0, 1]])[abs(normals).argmax(1)]
    return np.take_along_axis(corners, across[:, None], axis=2)


def around(length: float, middle: float = 0.0) -> Span:
    return middle - length / 2, middle + length / 2


def block(x: Span, y: Span, z: Span, material: Material, radius: float = 0.0) -> Mesh:
    """A cuboid between the given limits, with its edges rounded by `radius`."""
    signs, normals, uv_index = _block_template(rounded=radius > 0)
    half = [abs(end - start) / 2 for start, end in (x, y, z)]
    radius = min(radius, *half)
    positions = signs * [length - radius for length in half] + radius * normals + [sum(span) / 2 for span in (x, y, z)]
    return Mesh(positions, normals, positions.take(uv_index), np.zeros(len(signs), int), (material,))


def lathe(profile: Iterable[ArrayLike], material: Material, sides: int = LATHE_SIDES) -> Mesh:
    """The surface swept about the z axis by a line of (radius, z) points, which runs from bottom to top."""
    points = np.array([*profile])
    ends, outward = _lathe_template(sides)
    radius, z = np.stack([points[:-1], points[1:]], axis=1)[:, ends].transpose(3, 0, 1, 2)[..., None]
    steps = np.diff(points, axis=0)
    widening, rise = (steps / np.linalg.norm(steps, axis=1, keepdims=True)).T[..., None, None, None]
    up = np.array([0, 0, 1])
    positions, normals = (radius * outward + z * up).reshape(-1, 3, 3), (rise * outward - widening * up)
    uv = positions[..., :2] + positions[..., 2:] * [0, 1]
    return Mesh(positions, normals.reshape(-1, 3, 3), uv, np.zeros(len(positions), int), (material,))


def cylinder(radius: float, z: Span, material: Material) -> Mesh:
    return lathe([(0, z[0]), (radius, z[0]), (radius, z[1]), (0, z[1])], material)


@cache
def _block_template(*, rounded: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each triangle's corners: the cuboid's corner that it belongs to, its normal, and its uv's flat indices."""
    octant = np.array(list(itertools.product((0, 1), repeat=3))[1:])
    signs = np.repeat(list(itertools.product((-1.0, 1.0), repeat=3)), len(octant), axis=0)
    normals = signs * np.tile(octant / np.linalg.norm(octant, axis=1, keepdims=True), (8, 1))
    triangles = ConvexHull(signs + normals).simplices
    if not rounded:
        triangles = triangles[(normals[triangles] == normals[triangles[:, :1]]).all((1, 2))]
    uv_index = box_uv(np.arange(3 * triangles.size).reshape(-1, 3, 3), normals[triangles].sum(1))
    return signs[triangles], normals[triangles], uv_index


@cache
def _lathe_template(sides: int) -> tuple[np.ndarray, np.ndarray]:
    """For each triangle's corners in one ring: whether it is on the upper rim, and its direction from the axis."""
    angle = (np.arange(sides)[:, None, None] + [[0, 1, 1], [0, 1, 0]]).reshape(-1, 3) * 2 * np.pi / sides
    ends = np.tile([[0, 0, 1], [0, 1, 1]], (sides, 1))
    return ends, np.stack([np.cos(angle), np.sin(angle), 0 * angle], axis=-1)
