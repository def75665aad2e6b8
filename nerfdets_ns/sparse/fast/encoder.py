"""From photos to a map of features for each, a volume of features, and the coarse density."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.ops.encoding import encoded_width, positional_encoding
from nerfdets_ns.ops.muon import Readout
from nerfdets_ns.sparse.fast.config import LightFieldConfig
from nerfdets_ns.sparse.fast.grid_field import EMPTY_LOGIT, HALF_SIDE, GridField
from nerfdets_ns.sparse.fast.grids import cell_centres
from nerfdets_ns.sparse.fast.photos import Photos, look_up
from nerfdets_ns.sparse.fast.unet import UNet, packed, spread

MAP_WIDTH, LIFTED_WIDTH, VOLUME_WIDTH = 24, 24, 32
PLACE_OCTAVES = 4
COVER_PIXELS = 5
"""The silhouettes are blurred over this many pixels of a map, which also gives the hull a margin."""


@dataclass(frozen=True)
class Features:
    photos: Photos
    maps: Float[Tensor, "object view side side channel"]
    depths: Float[Tensor, "object view side side 1"]
    """How much deeper than the cube's centre each view meets the coarse density."""
    volume: Float[Tensor, "object side side side channel"]
    grid: GridField


class Encoder(nn.Module):
    def __init__(self, config: LightFieldConfig) -> None:
        super().__init__()
        self.config, image_width, width = config, config.image_widths[0], config.volume_widths[0]
        image_blocks, volume_blocks = config.attention_blocks
        self.stem = nn.Conv2d(24, image_width, 3, padding=1)
        self.images = UNet(2, config.image_widths, image_blocks, 2 * encoded_width(PLACE_OCTAVES))
        self.maps = nn.Linear(image_width, MAP_WIDTH + LIFTED_WIDTH)
        self.lift = nn.Linear(LIFTED_WIDTH + 16, width)
        self.pool = nn.Linear(2 * width + 16, width)
        self.volumes = UNet(3, config.volume_widths, volume_blocks, encoded_width(PLACE_OCTAVES))
        self.volume, self.logits = nn.Linear(width, VOLUME_WIDTH), Readout(width, 1 + 8)

    def forward(self, photos: Photos, bfloat16: bool = False) -> Features:
        """Only the layers run in `bfloat16`, which is too coarse for positions."""
        autocast = torch.autocast(photos.rgba.device.type, torch.bfloat16, enabled=bfloat16)
        config, device, (objects, views) = self.config, photos.rgba.device, photos.rgba.shape[:2]
        rgba, small = photos.shrunk(config.encoder_side).flatten(0, 1), photos.shrunk(config.encoder_side // 2)
        cover = F.avg_pool2d(small[..., 3], COVER_PIXELS, 1, COVER_PIXELS // 2, count_include_pad=False)[..., None]
        nearness = (4 / photos.distances)[..., None, None].expand_as(cover)
        pixels = [
            packed(2 * rgba - 0.5),
            torch.cat([cover, nearness], -1).flatten(0, 1),
            _lines(photos, small.shape[2]),
        ]
        lines = _lines(photos, config.encoder_side // 2 ** len(config.image_widths)).unflatten(-1, (2, 3))
        with autocast:
            x = self.stem(torch.cat(pixels, dim=-1).movedim(-1, 1)).movedim(1, -1)
            x = self.images(x, positional_encoding(lines, PLACE_OCTAVES).flatten(-2), objects)
            maps, lifted = self.maps(x).unflatten(0, (objects, views)).split([MAP_WIDTH, LIFTED_WIDTH], dim=-1)

        side, low_side = config.volume_side, config.volume_side // 2 ** (len(config.volume_widths) - 1)
        points, fine_points = (HALF_SIDE * cell_centres(cells, 3, device)[None] for cells in (side, 2 * side))
        hull = look_up(cover, photos.project(fine_points)[0]).amin(1).view(objects, *[2 * side] * 3, 1)
        places, depth = photos.project(points)
        facing = F.normalize(photos.positions, dim=-1)[:, :, None].expand(-1, -1, side**3, -1)
        waves = depth * torch.tensor([2.0, 4.0, 8.0], device=device)
        seen = look_up(lifted.float(), places), look_up(torch.cat([small, cover], dim=-1), places)
        each = torch.cat([*seen, facing, depth, depth.abs(), waves.sin(), waves.cos()], dim=-1)
        shared = torch.cat([points, points.abs(), points[..., :2].norm(dim=-1, keepdim=True)], dim=-1)
        shared = [F.pad(shared, (0, 1), value=1 / views).expand(objects, -1, -1), packed(hull).flatten(1, 3)]
        low_places = positional_encoding(cell_centres(low_side, 3, device), PLACE_OCTAVES).view(*[low_side] * 3, -1)
        with autocast:
            each = self.lift(each).relu_()
            x = self.pool(torch.cat([each.mean(1), each.amax(1), torch.cat(shared, -1).to(each.dtype)], dim=-1))
            x = self.volumes(x.view(objects, side, side, side, -1), low_places, objects)
            volume, (smooth, detail) = self.volume(x).float(), self.logits(x).float().split([1, 8], dim=-1)

        smooth = F.interpolate(smooth.movedim(-1, 1), scale_factor=2, mode="trilinear").movedim(1, -1)
        logits = 4 * smooth + 2 * spread(detail) + 1.5 * (2 * hull).clamp(0.01, 1).log()
        grid = GridField.of(logits.where(hull > 0, EMPTY_LOGIT))
        return Features(photos, maps.float().contiguous(), self._depths(photos, grid), volume, grid)

    @torch.no_grad()
    def _depths(self, photos: Photos, grid: GridField) -> Float[Tensor, "object view side side 1"]:
        side = self.config.encoder_side // 4
        directions = photos.directions(side)
        origins, lengths = photos.positions[:, :, None].expand_as(directions), directions.norm(dim=-1, keepdim=True)
        march = grid.march(origins.flatten(1, 2), (directions / lengths).flatten(1, 2), self.config.coarse_samples)
        depths = march.mean_distance().view_as(lengths) / lengths - photos.distances[..., None]
        return depths.clamp(-2, 2).unflatten(2, (side, side))


def _lines(photos: Photos, side: int) -> Float[Tensor, "image side side 6"]:
    """Each pixel's ray, as its direction and its point nearest to the cube's centre."""
    directions, origins = F.normalize(photos.directions(side), dim=-1), photos.positions[:, :, None]
    nearest = origins - directions * (origins * directions).sum(-1, keepdim=True)
    return torch.cat([directions, nearest], dim=-1).view(-1, side, side, 6)
