"""How close a rendering is to a photo."""

from jaxtyping import Float
from torch import Tensor


def psnr(rendered: Float[Tensor, "*pixel 3"], photo: Float[Tensor, "*pixel 3"]) -> float:
    """In decibels, for colours from 0 to 1. It stops at 100, since JSON has no infinity."""
    return -10 * (rendered - photo).square().mean().clamp(min=1e-10).log10().item()
