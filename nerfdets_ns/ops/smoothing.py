"""Tidying a mesh that marching cubes took from a steep field."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from nerfdets_ns.ops.marching_cubes import kept_parts

MIN_PART_SHARE = 0.02
"""Of the largest part's vertices. A smaller part that touches nothing is a speck."""
TAUBIN_STEPS = 0.6, -0.605
"""Towards the neighbours' mean and back again, which smooths and hardly shrinks."""


def tidied(
    vertices: Float[Tensor, "vertex 3"], faces: Int[Tensor, "face 3"], rounds: int
) -> tuple[Float[Tensor, "kept 3"], Int[Tensor, "kept_face 3"]]:
    """A closed mesh without specks, after so many rounds of Taubin's smoothing."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    points, ends = vertices.cpu().numpy(), [corners.flatten().cpu().numpy() for corners in (faces, faces.roll(1, 1))]
    shares = (1 / np.bincount(ends[0])).astype(points.dtype)
    neighbour_mean = csr_array((shares[ends[0]], tuple(ends)), shape=(len(points), len(points)))
    for step in TAUBIN_STEPS * rounds:
        points = points + step * (neighbour_mean @ points - points)
    sizes = np.bincount(parts := connected_components(neighbour_mean, directed=False)[1])
    kept = torch.from_numpy(sizes[parts] >= MIN_PART_SHARE * sizes.max()).to(faces.device)
    return kept_parts(torch.from_numpy(points).to(vertices), faces, kept)
