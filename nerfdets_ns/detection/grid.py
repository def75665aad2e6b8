"""The sample points of the three scales, listed fine to coarse with z running fastest."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor

SCALES = 3


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, int, int]
    extent: tuple[float, float, float]
    center: tuple[float, float, float]

    @property
    def cell(self) -> Float[Tensor, "3"]:
        return torch.tensor([length / count for length, count in zip(self.extent, self.shape, strict=True)])

    @property
    def bounds(self) -> Float[Tensor, "2 3"]:
        return torch.tensor(self.center) + torch.tensor([[-0.5], [0.5]]) * torch.tensor(self.extent)

    @property
    def points_per_scale(self) -> list[int]:
        x, y, z = self.shape
        return [x * y * z // 8**scale for scale in range(SCALES)]

    def points(self) -> Float[Tensor, "point 3"]:
        """The lower corner of each cell."""
        steps = [[torch.arange(0, count, 2**scale) for count in self.shape] for scale in range(SCALES)]
        return torch.cat([torch.cartesian_prod(*axes) for axes in steps]) * self.cell + self.bounds[0]

    def as_volume(self, features: Float[Tensor, "fine channel"]) -> Float[Tensor, "1 channel x y z"]:
        return features.reshape(1, *self.shape, -1).permute(0, 4, 1, 2, 3)

    def seen(self, view_count: Int[Tensor, " fine"]) -> Bool[Tensor, " point"]:
        """Whether views see each point. A coarse point asks the fine ones in the middle of its block."""
        counts = view_count.reshape(1, 1, *self.shape).float()
        resized = [F.interpolate(counts, scale_factor=0.5**scale, mode="trilinear") for scale in range(SCALES)]
        return torch.cat([count.flatten() > 0.5 for count in resized])


def as_rows(volume: Float[Tensor, "1 channel x y z"]) -> Float[Tensor, "point channel"]:
    return volume[0].flatten(1).T
