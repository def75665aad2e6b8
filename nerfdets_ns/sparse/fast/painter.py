"""Colours for the sides that no photo shows, from those that they do.

The photos' pixels are put on the coarse surface. Their colours are then spread in several ways: to the neighbours,
along a level, around the axis and to the mirror images. A small MLP chooses among these at each place.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.ops.muon import Readout
from nerfdets_ns.sparse.fast.grid_field import HALF_SIDE
from nerfdets_ns.sparse.fast.photos import Photos
from nerfdets_ns.sparse.fast.symmetry import X, Y, ring_means

WAYS, WIDTH = 8, 64
LEVELS_PER_CELL = 2
"""Labels and stripes mostly run level, so the paint is finer in height."""
NEAR, WIDE, FAR = 0.018, 0.07, 0.2
"""How far colours spread, as shares of the cube's side."""


class Painter(nn.Module):
    def __init__(self, width: int, volume_width: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(width + 6 * WAYS, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())
        self.choice, self.volume = Readout(WIDTH, WAYS + 1), Readout(WIDTH, volume_width)

    def forward(
        self,
        photos: Photos,
        rgba: Float[Tensor, "object view pixels pixels 4"],
        depths: Float[Tensor, "object view _ _ 1"],
        x: Float[Tensor, "object side side side channel"],
        autocast: torch.autocast,
    ) -> tuple[Float[Tensor, "object level side side 4"], Float[Tensor, "object side side side volume_channel"]]:
        """The paint, as a colour and how much of it to use, and what to add to the volume to tell the shader of it."""
        seen = _seen_colors(photos, rgba, depths, x.shape[1])
        fine, counts = (part.unflatten(1, (-1, LEVELS_PER_CELL)) for part in _spread_colors(seen))
        colors, counts = fine.mean(2), counts.mean(2)
        described = torch.cat([2 * colors.flatten(-2) - 1, counts.log1p() / 3, _misfits(colors, counts)], dim=-1)
        with autocast:
            hidden = self.mlp(torch.cat([x, described.to(x.dtype)], dim=-1))
            choice, volume = self.choice(hidden).float(), self.volume(hidden).float()
        bids, share = (2 * choice[:, :, None]).split([WAYS, 1], dim=-1)
        color = (fine * bids.softmax(-1)[..., None, :]).sum(-1)
        return torch.cat([color, share.sigmoid().expand_as(color[..., :1])], dim=-1).flatten(1, 2), volume


def _seen_colors(
    photos: Photos,
    rgba: Float[Tensor, "object view pixels pixels 4"],
    depths: Float[Tensor, "object view _ _ 1"],
    side: int,
) -> Float[Tensor, "object level side side 4"]:
    """In each cell, the sum of the colours of the pixels that lie there, and their number."""
    (objects, views, pixels), levels = rgba.shape[:3], LEVELS_PER_CELL * side
    # Weighted by cover, so that the background's depth does not reach the silhouette.
    cover = F.adaptive_avg_pool2d(rgba[..., 3], depths.shape[2]).square() + 1e-4
    total, cover = (F.interpolate(part, pixels, mode="bilinear") for part in (depths[..., 0] * cover, cover))
    depth = (total / cover).view(objects, views, -1, 1) + photos.distances[..., None]
    points = photos.positions[:, :, None] + depth * photos.directions(pixels)
    x, y, z = ((points / HALF_SIDE + 1) * levels / 2).long().clamp(0, levels - 1).unbind(-1)
    sums, owner = rgba.new_zeros(objects, levels, side, side, 4), torch.arange(objects, device=x.device)[:, None, None]
    return sums.index_put_((owner, z, y // LEVELS_PER_CELL, x // LEVELS_PER_CELL), rgba.flatten(2, 3), accumulate=True)


def _spread_colors(
    seen: Float[Tensor, "object level side side 4"],
) -> tuple[Float[Tensor, "object level side side 3 way"], Float[Tensor, "object level side side way"]]:
    """Each way's colour, and how many pixels it rests on. The first way is to the nearest neighbours."""
    near, far = _blurred(seen, 1.5 * NEAR, NEAR), _blurred(seen, FAR, FAR)
    ways = near, _blurred(seen, WIDE, WIDE), far, _blurred(seen, FAR, NEAR / 2), 8 * ring_means(near)
    sums = torch.stack([*ways, near.flip(X), near.flip(Y), near.flip(X, Y)], dim=-1)
    otherwise = far[..., :3, None] / (far[..., 3:, None] + 1e-6)
    return (sums[..., :3, :] + 0.1 * otherwise) / (sums[..., 3:, :] + 0.1), sums[..., 3, :]


def _blurred(
    volume: Float[Tensor, "object level side side channel"], across: float, upright: float
) -> Float[Tensor, "object level side side channel"]:
    for deviation in (upright, across, across):
        line = torch.linspace(0, 1, volume.shape[1], device=volume.device)
        kernel = F.threshold((-(((line - line[:, None]) / deviation) ** 2) / 2).exp(), 1e-5, 0)
        volume = (kernel @ volume.flatten(2)).view_as(volume).movedim(1, 3).contiguous()
    return volume


def _misfits(
    colors: Float[Tensor, "object side side side 3 way"], counts: Float[Tensor, "object side side side way"]
) -> Float[Tensor, "object side side side twice_way"]:
    """How far each way is from the colours that were seen: on each level, and on the whole object."""
    both = counts[..., :1].clamp(max=1) * counts.clamp(max=1)
    errors = both * (colors - colors[..., :1]).square().sum(-2)
    means = [(errors.sum(axes, True) + 0.01) / (both.sum(axes, True) + 0.1) for axes in ((2, 3), (1, 2, 3))]
    return torch.cat([4 * mean.sqrt().expand_as(counts) for mean in means], dim=-1)
