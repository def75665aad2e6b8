"""A floor of any size, in overlapping parts of a size that the 3D network takes at once."""

from collections.abc import Iterator

import torch
from jaxtyping import Float, Int
from torch import Tensor

Area = Float[Tensor, "2 2"]
"""The least and greatest x and y."""

TILE_METRES = 9.6
MARGIN_METRES = 2.0
"""How far beyond a tile its points are taken, so that an object on a seam is seen whole."""


def extent(points: Float[Tensor, "point 3"]) -> Area:
    """The floor that the points cover, but for a few strays."""
    strays = min(len(points) // 100, 300) + 1
    return torch.stack([points[:, :2].kthvalue(rank, dim=0).values for rank in (strays, len(points) + 1 - strays)])


def tiles(points: Float[Tensor, "point 3"]) -> Iterator[tuple[Area, Int[Tensor, " inside"]]]:
    """Each tile that has points, on the CPU, and the points it needs. The outermost reach past the last points."""
    low, high = whole = extent(points).cpu()
    counts = ((high - low) / TILE_METRES).ceil().clamp(min=1)
    size = (high - low) / counts
    for tile in torch.cartesian_prod(*(torch.arange(int(count)) for count in counts)):
        core = low + size * torch.stack([tile, tile + 1])
        if len(within(points, core, 0)):
            padded = core + core.new_tensor([[-MARGIN_METRES], [MARGIN_METRES]])
            outermost = torch.stack([tile == 0, tile == counts - 1])
            yield padded.where(outermost, core), within(points, padded.clamp(*whole), 0.3)


def window(points: Float[Tensor, "point 3"], middle: Float[Tensor, "2"]) -> Int[Tensor, " inside"]:
    """The points of one tile around a place."""
    inside = within(points, torch.stack([middle, middle]), TILE_METRES / 2 + MARGIN_METRES)
    return inside[within(points[inside], extent(points[inside]), 0.1)]


def within(points: Float[Tensor, "point 3"], area: Area, margin: float) -> Int[Tensor, " inside"]:
    (left, front), (right, back), (x, y, _) = *area.tolist(), points.unbind(-1)
    return ((x >= left - margin) & (x <= right + margin) & (y >= front - margin) & (y <= back + margin)).nonzero()[:, 0]
