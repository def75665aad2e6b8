"""Square images and cubic volumes that span -1 to 1. Their last spatial axis is x, and their channels come last."""

from itertools import product

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor


def cell_centres(side: int, axes: int, device: torch.device) -> Float[Tensor, "cell axis"]:
    line = (2 * torch.arange(side, device=device) + 1) / side - 1
    return torch.cartesian_prod(*[line] * axes).flip(-1)


def sample(
    grids: Float[Tensor, "batch *side channel"], places: Float[Tensor, "batch point axis"]
) -> Float[Tensor, "batch point channel"]:
    """Linear interpolation. Beyond the border, the border goes on."""
    if torch.compiler.is_compiling():
        return sample_by_corners(grids, places)
    places = places[:, None] if places.shape[-1] == 2 else places[:, None, None]
    return F.grid_sample(grids.movedim(-1, 1), places, "bilinear", "border", align_corners=False).flatten(2).mT


def sample_by_corners(
    grids: Float[Tensor, "batch *side channel"], places: Float[Tensor, "batch point axis"]
) -> Float[Tensor, "batch point channel"]:
    """`sample` as a plain sum, which a compiler fuses with its neighbours. It reads each cell's channels together."""
    side, axes, table = grids.shape[1], places.shape[-1], grids.flatten(0, -2)
    position = ((places + 1) * side / 2 - 0.5).clamp(0, side - 1)
    low = position.floor().clamp(max=side - 2)
    beyond, low, total = position - low, low.int(), table.new_zeros(())
    for corner in product((0, 1), repeat=axes):
        cell, weight = torch.arange(len(grids), device=grids.device, dtype=torch.int32)[:, None], table.new_ones(())
        for axis in reversed(range(axes)):
            cell = cell * side + low[..., axis] + corner[axis]
            weight = weight * (beyond[..., axis] if corner[axis] else 1 - beyond[..., axis])
        total = total + table[cell] * weight[..., None]
    return total
