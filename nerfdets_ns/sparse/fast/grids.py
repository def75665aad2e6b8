"""Square images and cubic volumes that span -1 to 1. Their last spatial axis is x, and their channels come last."""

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
    places = places[:, None] if places.shape[-1] == 2 else places[:, None, None]
    return F.grid_sample(grids.movedim(-1, 1), places, "bilinear", "border", align_corners=False).flatten(2).mT


def doubled(volumes: Float[Tensor, "batch side side side channel"]) -> Float[Tensor, "batch fine fine fine channel"]:
    return F.interpolate(volumes.movedim(-1, 1), scale_factor=2, mode="trilinear").movedim(1, -1)
