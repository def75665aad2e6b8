"""The coarse density: a grid, which says where along a ray the surface may lie without running a network."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.sparse.fast.grids import sample

HALF_SIDE = 1.04
"""Of the cube that the grids span."""
MAX_DENSITY, EMPTY_LOGIT = 400.0, -12.0


def density_of(logits: Tensor) -> Tensor:
    """About exp(logit), until it levels off."""
    return MAX_DENSITY * (logits - 6).sigmoid()


def stopping(thickness: Float[Tensor, "*ray sample"]) -> Float[Tensor, "*ray sample"]:
    """The share of a ray's light that ends in each interval, from their optical thicknesses."""
    return (thickness - thickness.cumsum(-1)).exp() * -torch.expm1(-thickness)


class March(NamedTuple):
    """Rays cut into equal steps, each with a sample in its middle."""

    start: Float[Tensor, "object ray 1"]
    step: Float[Tensor, "object ray 1"]
    weights: Float[Tensor, "object ray sample"]

    def mean_distance(self) -> Float[Tensor, "object ray 1"]:
        """Of what a ray meets. One that meets nothing gets its end."""
        count = self.weights.shape[-1]
        steps = (self.weights * torch.arange(count, device=self.step.device)).sum(-1, keepdim=True)
        return self.start + self.step * (steps + 1e-3 * count) / (self.weights.sum(-1, keepdim=True) + 1e-3)


@dataclass(frozen=True)
class GridField:
    logits: Float[Tensor, "object side side side 1"]
    bounds: Float[Tensor, "object 2 3"]
    """The least and greatest corner of all that is not empty."""

    @staticmethod
    def of(logits: Float[Tensor, "object side side side 1"]) -> "GridField":
        side, held = logits.shape[1], logits[..., 0] > EMPTY_LOGIT
        used = torch.stack([held.any(dim=others) for others in ((1, 2), (1, 3), (2, 3))], dim=1).byte()
        cells = torch.stack([used.argmax(-1), side - used.flip(-1).argmax(-1)], dim=1)
        return GridField(logits, HALF_SIDE * (2 * cells / side - 1))

    def at(self, points: Float[Tensor, "object point 3"]) -> Float[Tensor, "object point 1"]:
        return sample(self.logits, points / HALF_SIDE)

    def march(
        self,
        origins: Float[Tensor, "object ray 3"],
        directions: Float[Tensor, "object ray 3"],
        samples: int,
        jitter: Float[Tensor, "object ray 1"] | float = 0.0,
    ) -> March:
        """The directions have unit length. `jitter` moves all of a ray's steps, by up to half of one."""
        crossings = (self.bounds[:, :, None] - origins[:, None]) / directions.where(directions != 0, 1e-9)[:, None]
        enter = crossings.amin(1).amax(-1, keepdim=True).clamp(0, 1e4)
        step = (crossings.amax(1).amin(-1, keepdim=True) - enter).clamp(min=0) / samples
        start, middles = enter + jitter * step, torch.arange(samples, device=step.device)[:, None] + 0.5
        first, stride = (origins + start * directions) / HALF_SIDE, step * directions / HALF_SIDE
        logits = sample(self.logits, torch.addcmul(first[:, :, None], middles, stride[:, :, None]).flatten(1, 2))
        return March(start, step, stopping(density_of(logits).view(*step.shape[:2], samples) * step))


def widened(weights: Float[Tensor, "object ray sample"]) -> Float[Tensor, "object ray sample"]:
    """A surface lies before the first sample that is inside it, and the grid may be a step off."""
    padded = F.pad(weights, (1, 2))
    return 0.25 * (padded[..., :-3] + padded[..., 3:]) + padded[..., 1:-2] + padded[..., 2:-1]
