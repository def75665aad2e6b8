"""The sample points of the three scales, listed fine to coarse with z running fastest."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor

SCALES = 3
COARSEST_STEP = 2 ** (SCALES - 1)
MAX_GROWTH = 3
"""How many times its own length a grid may grow along x and along y."""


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

    def covering(self, area: Float[Tensor, "2 2"]) -> "Grid":
        """This grid, with more cells of the same size where it does not reach across an area of the floor."""
        low, high = torch.cat([self.bounds[:, :2], area.cpu()]).aminmax(dim=0)
        own = torch.tensor(self.shape[:2])
        steps = ((high - low) / (self.cell[:2] * COARSEST_STEP) - 1e-3).ceil().long()
        counts = (steps * COARSEST_STEP).clamp(own, MAX_GROWTH * own)
        shape = (*counts.tolist(), self.shape[2])
        extent = (*(counts * self.cell[:2]).tolist(), self.extent[2])
        return Grid(shape, extent, center=(*((low + high) / 2).tolist(), self.center[2]))

    def window(self, area: Float[Tensor, "2 2"], focus: tuple[float, float]) -> "Grid":
        """This grid, moved towards `focus` as far as it stays within an area that holds it."""
        (low, high), half = area, torch.tensor(self.extent[:2]) / 2
        x, y = torch.tensor(focus).clamp(low + half, high - half).tolist()
        return replace(self, center=(x, y, self.center[2]))

    def shifted(self, offset: tuple[float, float, float]) -> "Grid":
        x, y, z = (at + step for at, step in zip(self.center, offset, strict=True))
        return replace(self, center=(x, y, z))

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
    return volume.movedim(1, -1).flatten(0, 3)
