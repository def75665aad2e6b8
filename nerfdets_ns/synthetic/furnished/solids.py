"""Curved shapes: rods, cushions, cloth and basins."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from nerfdets_ns.synthetic.materials import Material
from nerfdets_ns.synthetic.meshes import Mesh, Span, cylinder, merge

RING_POINTS = 33


def sheet(grid: Float[np.ndarray, "row column 3"], material: Material, uv: ArrayLike | None = None) -> Mesh:
    """A smooth surface through a grid of points. Without `uv`, the material lies on it at its own scale."""
    rows, columns, _ = grid.shape
    down, across = np.gradient(grid, axis=(0, 1))
    normals = np.cross(across, down)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-12
    if uv is None:
        u, v = np.linalg.norm(across, axis=-1).mean(0).cumsum(), np.linalg.norm(down, axis=-1).mean(1).cumsum()
        uv = np.stack(np.meshgrid(u, v), axis=-1)
    first = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).reshape(-1, 1, 1)
    corners = (first + np.array([[0, 1, columns + 1], [0, columns + 1, columns]])).reshape(-1, 3)
    positions, normals, uv = (np.reshape(values, (rows * columns, -1))[corners] for values in (grid, normals, uv))
    return Mesh(positions, normals, uv, np.zeros(len(corners), int), (material,))


def poster(x: Span, y: float, z: Span, material: Material) -> Mesh:
    """An upright rectangle that shows the material's picture once."""
    grid = np.array([[(along, y, up) for along in x] for up in z], float)
    return sheet(grid, material, np.array([[(0.999, 0), (0, 0)], [(0.999, 0.999), (0, 0.999)]]) * material.tile_metres)


def loft(rings: Sequence[tuple[float, float, float]], material: Material, squareness: float = 2.0) -> Mesh:
    """The surface through level rings of (width, depth, z). A squareness of 2 makes ellipses, and 20 rectangles."""
    sizes = np.array(rings, float)
    # Extra rings beside each given one keep its edge crisp.
    steps = (np.arange(len(sizes) - 1)[:, None] + [0.0, 0.08, 0.92]).ravel().tolist()
    width, depth, z = (np.interp([*steps, len(sizes) - 1], np.arange(len(sizes)), column) for column in sizes.T)
    level = _outline(squareness) * np.stack([width, depth], axis=-1)[:, None] / 2
    grid = np.dstack([level, z[:, None].repeat(RING_POINTS, 1)])
    return sheet(grid, material, grid[..., :2] + grid[..., 2:] * [0, 1])


def surround(
    width: float, depth: float, hole_width: float, hole_depth: float, squareness: float, material: Material
) -> Mesh:
    """A level rectangle with a rounded hole."""
    rings = [_outline(200) * [width / 2, depth / 2], _outline(squareness) * [hole_width / 2, hole_depth / 2]]
    return sheet(np.pad(rings, ((0, 0), (0, 0), (0, 1))), material, rings)


def _outline(squareness: float) -> Float[np.ndarray, "point 2"]:
    angle = np.linspace(0, 2 * np.pi, RING_POINTS)
    circle = np.stack([np.cos(angle), np.sin(angle)], axis=-1).round(9)
    return np.sign(circle) * abs(circle) ** (2 / squareness)


def slab(width: float, depth: float, z: Span, material: Material, squareness: float = 2.0) -> Mesh:
    return loft([(0, 0, z[0]), (width, depth, z[0]), (width, depth, z[1]), (0, 0, z[1])], material, squareness)


def rod(points: Sequence[Sequence[float]], radius: float, material: Material) -> Mesh:
    """A round bar along a line of points."""
    parts, path = [], np.array(points, float)
    for start, (x, y, z) in zip(path, np.diff(path, axis=0), strict=False):
        bar = cylinder(radius, (-radius / 2, float(np.linalg.norm([x, y, z])) + radius / 2), material)
        parts.append(bar.moved(*start, yaw=np.arctan2(x, -y), lean=np.arctan2(np.hypot(x, y), z)))
    return merge(parts)


def cushion(width: float, depth: float, thickness: float, material: Material, plumpness: float = 0.5) -> Mesh:
    """It lies flat about the origin. The lower its plumpness, the more it is like a block."""
    v, u = np.sin(np.mgrid[-1:1:11j, -1:1:11j] * np.pi / 2)
    rise = thickness / 2 * ((1 - u**2) * (1 - v**2)).clip(min=0) ** plumpness
    x, y = width / 2 * u * (1 - 0.12 * plumpness * (1 - v**2)), depth / 2 * v * (1 - 0.12 * plumpness * (1 - u**2))
    return merge([sheet(np.dstack([x, y, side * rise]), material) for side in (-1, 1)])


def disc(x: float, y: Span, z: float, radius: float, material: Material) -> Mesh:
    """A cylinder that lies along y, like a knob or a porthole."""
    return cylinder(radius, y, material).moved(x, 0, z, lean=-np.pi / 2)
