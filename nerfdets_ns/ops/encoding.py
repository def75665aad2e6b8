"""Positional encoding."""

import torch
from jaxtyping import Float
from torch import Tensor


def positional_encoding(x: Float[Tensor, "*batch 3"], octaves: int) -> Float[Tensor, "*batch code"]:
    """x, then sin(2^k x) for each octave k, then the cosines."""
    frequencies = 2.0 ** torch.arange(octaves, device=x.device)
    angles = (frequencies[:, None] * x[..., None, :]).flatten(-2)
    return torch.cat([x, angles.sin(), angles.cos()], dim=-1)


def encoded_width(octaves: int) -> int:
    return 3 + 6 * octaves
