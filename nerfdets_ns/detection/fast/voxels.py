"""New views of a room, from coloured cells where the predicted depth puts surfaces."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from nerfdets_ns.detection.field import Rendering
from nerfdets_ns.geometry.cameras import Rays
from nerfdets_ns.ops.lift import summed
from nerfdets_ns.ops.rendering import depths_within

CELL_METRES = 0.04
MAX_CELLS = 2**23
RAYS_PER_PASS = 4096
NEAR_METRES = 0.1


@dataclass(frozen=True)
class Voxels:
    low: Float[Tensor, "3"]
    cell: float
    index: Int[Tensor, "x y z"]
    """Into `colors`, whose first row is for empty cells."""
    colors: Float[Tensor, "filled 3"]

    @staticmethod
    def of(points: Float[Tensor, "point 3"], colors: Float[Tensor, "point 3"]) -> "Voxels":
        low, high = points.aminmax(dim=0) if len(points) else points.new_zeros(2, 3)
        cell = max(CELL_METRES, float((high - low).prod() / MAX_CELLS) ** (1 / 3))
        # A border of empty cells catches all that lies beyond.
        low, (x, y, z) = low - 1.5 * cell, ((high - low) / cell + 4).long().tolist()
        at = ((points - low) / cell).long()
        filled, group, counts = ((at[:, 0] * y + at[:, 1]) * z + at[:, 2]).unique(
            return_inverse=True, return_counts=True
        )
        index = torch.zeros(x * y * z, dtype=torch.int32, device=points.device)
        index[filled] = torch.arange(1, len(filled) + 1).to(index)
        means = summed(colors, group, len(filled)) / counts[:, None]
        return Voxels(low, cell, index.view(x, y, z), torch.cat([means.new_zeros(1, 3), means]))

    def render(self, rays: Rays, bounds: Float[Tensor, "2 3"] | None = None) -> Rendering:
        """The first filled cell along each ray. With `bounds`, only that block of the room is rendered."""
        block = torch.stack([self.low, self.low + self.cell * self.low.new_tensor(self.index.shape)])
        passes = (rays[at : at + RAYS_PER_PASS] for at in range(0, len(rays), RAYS_PER_PASS))
        parts = [self._first_hits(few, block if bounds is None else bounds) for few in passes]
        return Rendering(*map(torch.cat, zip(*parts, strict=True)))

    def _first_hits(self, rays: Rays, bounds: Float[Tensor, "2 3"]) -> Rendering:
        enter, leave = depths_within(rays, bounds)
        enter, step = enter.clamp(min=NEAR_METRES), 0.75 * self.cell / rays.directions.norm(dim=-1)
        count = int(((leave - enter) / step).nan_to_num().clamp(1, 2 * sum(self.index.shape)).max())
        depths = enter[:, None] + step[:, None] * torch.arange(count, device=step.device)
        places = ((rays.at(depths) - self.low) / self.cell).long().unbind(-1)
        met = self.index[tuple(at.clamp(0, side - 1) for at, side in zip(places, self.index.shape, strict=True))]
        hit, first = ((met > 0) & (depths <= leave[:, None])).max(dim=1, keepdim=True)
        color, hit = self.colors[(met.gather(1, first) * hit)[:, 0]], hit[:, 0]
        return Rendering(color, depths.gather(1, first)[:, 0].where(hit, NEAR_METRES), hit.float(), hit)
