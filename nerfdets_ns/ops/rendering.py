"""Depths along rays, and compositing."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.geometry.cameras import Rays


def sample_depths(
    rays: Rays, near: float, far: float, samples: int, seed: int | None = None
) -> Float[Tensor, "ray sample"]:
    """Evenly spaced depths. With a seed, each is drawn afresh between the midpoints to its neighbours."""
    even = torch.linspace(near, far, samples).expand(len(rays), -1)
    if seed is None:
        return even.to(rays.origins)
    half_step = (far - near) / (samples - 1) / 2
    low, high = (even - half_step).clamp(min=near), (even + half_step).clamp(max=far)
    return low.lerp(high, torch.rand(even.shape, generator=torch.Generator().manual_seed(seed))).to(rays.origins)


def importance_places(
    weights: Float[Tensor, "ray bin"],
    quantiles: Float[Tensor, "ray sample"],
    within: Float[Tensor, "ray sample"] | None,
) -> Float[Tensor, "ray sample"]:
    """Places from 0 to 1, drawn from equal bins in proportion to their weights.

    `within` says where each falls in its bin. Without it, the cumulative weights are interpolated.
    """
    shares = weights.detach() + 1e-5
    shares = shares / shares.sum(-1, keepdim=True)
    below = F.pad(shares.cumsum(-1)[:, :-1], (1, 0))
    bins = torch.searchsorted(below, quantiles.contiguous(), right=True) - 1
    if within is None:
        within = ((quantiles - below.gather(1, bins)) / shares.gather(1, bins)).clamp(0, 1)
    return (bins + within) / weights.shape[1]


def compositing_weights(opacity: Float[Tensor, "ray sample"]) -> Float[Tensor, "ray sample"]:
    """The share of each sample in its ray's colour: its opacity times the light that reaches it.

    It is w_i in equation 1 of the challenge report.
    """
    # The gradient of a cumulative product makes the host wait for the GPU.
    return opacity * F.pad((1 - opacity[:, :-1] + 1e-10).log(), (1, 0)).cumsum(dim=-1).exp()


def depths_within(rays: Rays, bounds: Float[Tensor, "2 3"]) -> tuple[Float[Tensor, " ray"], Float[Tensor, " ray"]]:
    """Where each ray enters and leaves an axis-aligned block. A ray that misses it leaves before it enters."""
    crossings = (bounds[:, None] - rays.origins) / rays.directions.where(rays.directions.abs() > 1e-9, 1e-9)
    return crossings.amin(0).amax(-1), crossings.amax(0).amin(-1)
