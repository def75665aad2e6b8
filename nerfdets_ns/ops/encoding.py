"""Positional encoding."""

import torch
from jaxtyping import Float
from torch import Tensor


def positional_encoding(
    x: Float[Tensor, "*batch 3"], octaves: int, *, lowest: float = 1.0, weights: Float[Tensor, " octave"] | None = None
) -> Float[Tensor, "*batch code"]:
    """x, then weight_k sin(lowest 2^k x) for each octave k, then the cosines.

    The waves are equation 3 of the challenge report, with `lowest` in place of its π.
    """
    frequencies = lowest * torch.arange(octaves, device=x.device).exp2()
    angles = (frequencies[:, None] * x[..., None, :]).flatten(-2)
    gains = 1 if weights is None else weights.repeat_interleave(3)
    return torch.cat([x, gains * angles.sin(), gains * angles.cos()], dim=-1)


def annealing_weights(octaves: int, open_octaves: Float[Tensor, ""]) -> Float[Tensor, " octave"]:
    """BARF's window, equation 4 of the challenge report: the octaves fade in one after the other."""
    return (
        1 - torch.cos(torch.pi * (open_octaves - torch.arange(octaves, device=open_octaves.device)).clamp(0, 1))
    ) / 2


def encoded_width(octaves: int) -> int:
    return 3 + 6 * octaves
