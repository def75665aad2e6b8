"""Weighted fusion of the points in each cell, and the 3D U-Net that gives every point its surroundings."""

import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor, nn

from nerfdets_ns.detection.fast.config import FUSION_HEADS, FastConfig
from nerfdets_ns.detection.fast.layers import mlp, norm
from nerfdets_ns.detection.fast.surface import POINT_INPUTS, Surface
from nerfdets_ns.ops.conv import Conv3d
from nerfdets_ns.ops.lift import summed

COARSEST_STEP = 4
CEILING_METRES = 2.4
"""Higher points share the top cells."""


class VolumeBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv, self.out = Conv3d(width, width, 3, 1), nn.Linear(width, width)

    def forward(self, volume: Float[Tensor, "x y z channel"]) -> Float[Tensor, "x y z channel"]:
        convolved = self.conv(norm(volume)[None].permute(0, 4, 1, 2, 3))
        return volume + self.out(convolved[0].permute(1, 2, 3, 0).relu())


class Context(nn.Module):
    def __init__(self, config: FastConfig) -> None:
        super().__init__()
        self.cell, (fine, middle, coarse) = config.cell, (config.volume_width * 2**scale for scale in range(3))
        self.embed = nn.Linear(POINT_INPUTS + 3, config.point_width)
        self.values = nn.Linear(config.point_width, fine + FUSION_HEADS)
        self.fused = nn.Linear(fine + 3, fine)
        self.down = nn.ModuleList([nn.Linear(8 * fine, middle), nn.Linear(8 * middle, coarse)])
        self.up = nn.ModuleList([nn.Linear(middle, 8 * fine), nn.Linear(coarse, 8 * middle)])
        self.before = nn.ModuleList([_blocks(fine, 0), _blocks(middle, 2)])
        self.bottom = _blocks(coarse, 2)
        self.after = nn.ModuleList([_blocks(fine, 1), _blocks(middle, 2)])
        self.join = mlp(config.point_width + fine + middle + 6, config.head_width, config.head_width)

    def forward(self, surface: Surface, asked: Int[Tensor, " asked"], density: float) -> Float[Tensor, "asked channel"]:
        """Cells lie on a lattice through the origin, so a part of a room gets the cells that the whole gives it.

        `density` is how many points there are for each one that training had.
        """
        place = surface.points / self.cell + surface.points.new_tensor([0, 0, 1.0])
        layers = COARSEST_STEP * max(1, round((CEILING_METRES / self.cell + 1) / COARSEST_STEP))
        place[:, 2].clamp_(0, layers - 1e-3)
        place[:, :2] -= (place[:, :2].amin(0) / COARSEST_STEP).floor() * COARSEST_STEP
        x, y, z = place.long().unbind(-1)
        shape = (*(COARSEST_STEP * (int(axis.max()) // COARSEST_STEP + 1) for axis in (x, y)), layers)
        cell = (x * shape[1] + y) * layers + z
        within = 2 * place.frac() - 1
        embedded = self.embed(torch.cat([surface.features, within], dim=-1)).relu_()
        scales = self._u_net(self._fuse(embedded, cell, shape, density))
        x, y, z = x[asked] // 2, y[asked] // 2, z[asked] // 2
        cells = cell[asked], (x * (shape[1] // 2) + y) * (layers // 2) + z
        around = [norm(scale.flatten(0, 2).index_select(0, at)) for scale, at in zip(scales, cells, strict=True)]
        offsets = within[asked], 2 * (place[asked] / 2).frac() - 1
        return self.join(torch.cat([embedded.index_select(0, asked), *around, *offsets], dim=-1)).relu_()

    def _fuse(self, embedded: Tensor, cell: Int[Tensor, " point"], shape: tuple[int, ...], density: float) -> Tensor:
        """NeRF-DetS equation 1, over the pixels that fall in a cell in place of the views that face it."""
        occupied, group, counts = cell.unique(return_inverse=True, return_counts=True)
        values, logits = self.values(embedded).split([self.fused.out_features, FUSION_HEADS], dim=-1)
        weights = logits.clamp(-8, 8).exp()
        weighted = (values.unflatten(-1, (FUSION_HEADS, -1)) * weights[..., None]).flatten(1)
        totals = summed(weights, group, len(occupied))
        means = summed(weighted, group, len(occupied)).unflatten(-1, (FUSION_HEADS, -1)) / totals[..., None]
        evidence = torch.stack(
            [(counts / density).log() / 2, (totals[:, 0] / density).log() / 2, torch.ones_like(totals[:, 0])], dim=-1
        )
        fused = self.fused(torch.cat([2 * means.flatten(1), evidence], dim=-1))
        volume = fused.new_zeros(shape[0] * shape[1] * shape[2], fused.shape[1]).index_copy(0, occupied, fused)
        return volume.view(*shape, -1)

    def _u_net(self, volume: Float[Tensor, "x y z channel"]) -> list[Tensor]:
        scales = []
        for before, down in zip(self.before, self.down, strict=True):
            scales.append(before(volume))
            volume = down(rearrange(scales[-1], "(x i) (y j) (z k) c -> x y z (i j k c)", i=2, j=2, k=2))
        volume = self.bottom(volume)
        for scale in (1, 0):
            finer = rearrange(self.up[scale](norm(volume)), "x y z (i j k c) -> (x i) (y j) (z k) c", i=2, j=2, k=2)
            volume = scales[scale] = self.after[scale](scales[scale] + finer)
        return scales


def _blocks(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(VolumeBlock(width) for _ in range(count)))
