"""Marching cubes over chosen cells of a grid, on any device. Points and cells go by flat index."""

from functools import cache
from itertools import product

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

CORNERS = torch.tensor(list(product((0, 1), repeat=3)))
"""From a cell's own index, which is that of its least corner."""


def flat_index(places: Int[Tensor, "*batch 3"], side: int) -> Int[Tensor, "*batch"]:
    x, y, z = places.unbind(-1)
    return (x * side + y) * side + z


def grid_places(indices: Int[Tensor, " point"], side: int) -> Int[Tensor, "point 3"]:
    return torch.stack([indices // side**2, indices // side % side, indices % side], dim=-1)


def outer_surface(
    values: Float[Tensor, "side side side"], cells: Int[Tensor, " cell"]
) -> tuple[Float[Tensor, "vertex 3"], Int[Tensor, "face 3"]]:
    """Where the values cross 0, in grid units, facing away from the positive ones. Closed cavities are left out.

    The cells must hold whole surfaces, which do not touch the grid's border. Only their corners are read.
    """
    side, device = len(values), values.device
    solid = values.take(cells[:, None] + flat_index(CORNERS, side).to(device)) > 0
    cases = (solid.long() << torch.arange(8, device=device)).sum(-1)
    starts, axes, counts = _case_table()
    # An edge's number is its axis and then its lower end, so sorting lines up those along each column in z.
    cell, slot = (torch.arange(axes.shape[1], device=device) < counts.to(device)[cases, None]).nonzero(as_tuple=True)
    edges = (axes * side**3 + flat_index(starts, side)).to(device)[cases[cell], slot] + cells[cell, None]
    edges, faces = edges.unique(return_inverse=True)
    axis, start = edges // side**3, edges % side**3
    step = torch.eye(3, dtype=torch.long, device=device)[axis]
    low, high = values.take(start), values.take(start + flat_index(step, side))
    vertices = grid_places(start, side) + step * (low / (low - high))[:, None]
    return kept_parts(vertices, faces, _bounds_outer_space(faces, len(edges), start[axis == 2] // side))


def kept_parts(
    vertices: Float[Tensor, "vertex 3"], faces: Int[Tensor, "face 3"], kept: Bool[Tensor, " vertex"]
) -> tuple[Float[Tensor, "kept 3"], Int[Tensor, "kept_face 3"]]:
    """The kept vertices and their faces, renumbered. A connected part must be kept or dropped whole."""
    return vertices[kept], (kept.cumsum(0) - 1)[faces[kept[faces[:, 0]]]]


def _bounds_outer_space(faces: Int[Tensor, "face 3"], count: int, columns: Int[Tensor, " last"]) -> Bool[Tensor, " n"]:
    """For each of `count` vertices. The last ones lie on these columns in z, and enter and leave the solid by turns."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # The two ends of an empty stretch bound the same space. One more node stands for the outside.
    enters = torch.arange(count - len(columns), count, 2, device=faces.device)
    first = columns[::2].diff(prepend=columns.new_full((1,), -1)) > 0
    stretches = torch.stack([enters, (enters - 1).where(~first, count)], dim=-1)
    last = torch.stack([enters + 1, torch.full_like(enters, count)], dim=-1)[first.roll(-1)]
    links = torch.cat([faces[:, :2], faces[:, 1:], stretches, last]).int().T.contiguous().cpu().numpy()
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(count + 1, count + 1))
    _, spaces = connected_components(graph, directed=False)
    return torch.from_numpy(spaces[:-1] == spaces[-1]).to(faces.device)


@cache
def _case_table() -> tuple[Int[Tensor, "256 slot 3 3"], Int[Tensor, "256 slot 3"], Int[Tensor, " 256"]]:
    """scikit-image's triangles for each set of solid corners: their edges' lower ends and axes, and their number."""
    from skimage.measure import marching_cubes

    triangles = [torch.zeros(0, 3, 3)] * 256
    for case in range(1, 255):
        # Solid corners are the weaker, so every ambiguous face parts them, and neighbouring cells agree.
        cell = np.where(case >> np.arange(8) & 1, 1.0, -9.0).reshape(2, 2, 2)
        vertices, faces, _, _ = marching_cubes(cell, 0, gradient_direction="ascent")
        triangles[case] = torch.from_numpy(vertices[faces])
    places = torch.nn.utils.rnn.pad_sequence(triangles, batch_first=True)
    return places.long(), places.frac().argmax(-1), torch.tensor([len(each) for each in triangles])
