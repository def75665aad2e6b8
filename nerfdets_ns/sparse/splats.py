"""From a surface to Gaussian splats: overlapping discs that lie on it, each in the field's colour there."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.formats.meshes import Mesh
from nerfdets_ns.formats.splats import Splats
from nerfdets_ns.sparse.interface import EncodedObject, SparseNetwork

SPACING_IN_PIXELS = 0.6
"""Of the input views. A disc blurs what it shows, so discs a whole pixel apart would lose small print."""
MAX_CELLS = 150_000
"""The most squares of that spacing on the surface. It bounds the file's size and the time for the colours."""
CELL_HEIGHT = 4
"""In spacings. Cubes would cut a slanting surface into many slivers."""
RADIUS, THICKNESS, OPACITY = 0.66, 0.1, 0.99
"""The standard deviations are in sides of a square that is as large as the disc's patch. With less,
the far side shows through."""


@torch.no_grad()
def surface_splats(network: SparseNetwork, encoded: EncodedObject, surface: Mesh) -> Splats:
    """`surface` is in the unit cube. It may be empty."""
    corners = torch.from_numpy(surface.vertices.astype(np.float32)[surface.faces]).contiguous()
    areas = (corners[:, 1] - corners[:, 0]).cross(corners[:, 2] - corners[:, 0], dim=-1) / 2
    cameras, area = encoded.cameras, float(areas.norm(dim=-1).sum())
    pixel = float((cameras.positions.norm(dim=-1) / cameras.intrinsics[:, 0, 0]).min())
    spacing = max(SPACING_IN_PIXELS * pixel, math.sqrt(area / MAX_CELLS))
    # A cell needs several pieces of triangle, or chance would decide its size.
    cuts = max(1, math.ceil(math.sqrt(4 * area / max(1, len(areas))) / spacing))
    centers, areas = _patches(_piece_centres(cuts) @ corners, areas / cuts**2, spacing)
    normals, sides = F.normalize(areas, dim=-1), areas.norm(dim=-1, keepdim=True).sqrt()
    device = network.device
    parts = (
        centers,
        _turns_onto(normals),
        sides * sides.new_tensor([RADIUS, RADIUS, THICKNESS]),
        torch.full((len(centers),), OPACITY),
        network.colors(centers.to(device), -normals.to(device), encoded).float() if len(centers) else centers,
    )
    return Splats(*(part.cpu().numpy() for part in parts))


def _piece_centres(cuts: int) -> Float[Tensor, "piece 3"]:
    """Barycentric, for a triangle whose edges are each cut into so many parts."""
    corners = torch.cartesian_prod(torch.arange(cuts), torch.arange(cuts))
    centres = torch.cat([corners + 1 / 3, corners + 2 / 3]) / cuts
    centres = torch.cat([centres, 1 - centres.sum(-1, keepdim=True)], dim=-1)
    return centres[centres[:, 2] > 0]


def _patches(
    pieces: Float[Tensor, "face piece 3"], areas: Float[Tensor, "face 3"], spacing: float
) -> tuple[Float[Tensor, "patch 3"], Float[Tensor, "patch 3"]]:
    """Joins the pieces that share a cell and face the same way. An area is a vector along the outward normal."""
    axis = areas.abs().argmax(dim=-1, keepdim=True)
    facing = 2 * axis + (areas.gather(1, axis) > 0)
    cell = torch.full_like(areas, spacing).scatter_(1, axis, CELL_HEIGHT * spacing)
    x, y, z = (pieces / cell[:, None]).floor_().long().unbind(-1)
    keys, patch = ((x << 44) + (y << 24) + (z << 4) + facing).flatten().unique(return_inverse=True)
    weights = areas.norm(dim=-1)[:, None, None]
    sums = [part.expand(*pieces.shape[:2], -1) for part in (weights * pieces, areas[:, None], weights)]
    totals = areas.new_zeros(len(keys), 7).index_add_(0, patch, torch.cat(sums, dim=-1).flatten(0, 1))
    totals = totals[totals[:, 6] > spacing**2 / 16]  # The neighbours of a sliver cover it.
    return totals[:, :3] / totals[:, 6:], totals[:, 3:6]


def _turns_onto(normals: Float[Tensor, "splat 3"]) -> Float[Tensor, "splat 4"]:
    """Quaternions that take z to each normal or its opposite, which gives the same disc and has no half turn."""
    x, y, z = normals.where(normals[:, 2:] >= 0, -normals).unbind(-1)
    return F.normalize(torch.stack([1 + z, -y, x, torch.zeros_like(z)], dim=-1), dim=-1)
