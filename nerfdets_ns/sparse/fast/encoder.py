"""From photos to a map of features for each, a volume of features, and the coarse density."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.ops.encoding import encoded_width, positional_encoding
from nerfdets_ns.ops.muon import Readout
from nerfdets_ns.sparse.fast.config import LightFieldConfig
from nerfdets_ns.sparse.fast.grid_field import EMPTY_LOGIT, HALF_SIDE, GridField
from nerfdets_ns.sparse.fast.grids import cell_centres, doubled
from nerfdets_ns.sparse.fast.painter import Painter
from nerfdets_ns.sparse.fast.photos import Photos, look_up
from nerfdets_ns.sparse.fast.symmetry import SYMMETRIES, ring_means, shortfalls, symmetric_hulls
from nerfdets_ns.sparse.fast.unet import UNet, packed, spread

MAP_WIDTH, LIFTED_WIDTH, VOLUME_WIDTH = 24, 24, 32
PLACE_OCTAVES = 4
FIT_TOLERANCES = 0.04, 0.12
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
    paint: Float[Tensor, "object level side side 4"] | None = None


class Hulls(NamedTuple):
    plain: Float[Tensor, "object fine fine fine 1"]
    """The least of the blurred silhouettes, on a grid twice as fine as the volume."""
    carved: Float[Tensor, "object fine fine fine symmetry"]
    """What each symmetry would take from it."""
    carved_cells: Float[Tensor, "object side side side symmetry"]
    fit: Float[Tensor, "object twice_symmetry"]
    """How well each symmetry fits the photos, from 0 to 1: strictly, and then leniently."""


class Encoder(nn.Module):
    """Only its layers run in bfloat16, which is too coarse for positions."""

    def __init__(self, config: LightFieldConfig) -> None:
        super().__init__()
        self.config, image_width, width = config, config.image_widths[0], config.volume_widths[0]
        image_blocks, volume_blocks = config.attention_blocks
        self.stem = nn.Conv2d(24, image_width, 3, padding=1)
        self.images = UNet(2, config.image_widths, image_blocks, 2 * encoded_width(PLACE_OCTAVES))
        self.maps = nn.Linear(image_width, MAP_WIDTH + LIFTED_WIDTH)
        self.lift = nn.Linear(LIFTED_WIDTH + 16, width)
        self.pool = nn.Linear(2 * width + 16 + 3 * SYMMETRIES, width)
        self.volumes = UNet(3, config.volume_widths, volume_blocks, encoded_width(PLACE_OCTAVES))
        self.around = nn.Linear(width, width)
        self.volume, self.logits = nn.Linear(2 * width, VOLUME_WIDTH), Readout(width, 1 + 8 + SYMMETRIES)
        self.trust = Readout(4 * SYMMETRIES + 1, SYMMETRIES)
        self.painter = Painter(width, VOLUME_WIDTH) if config.paint else None

    def forward(self, photos: Photos, bfloat16: bool = False) -> Features:
        autocast = torch.autocast(photos.rgba.device.type, torch.bfloat16, enabled=bfloat16)
        small = photos.shrunk(self.config.encoder_side // 2)
        cover = F.avg_pool2d(small[..., 3], COVER_PIXELS, 1, COVER_PIXELS // 2, count_include_pad=False)[..., None]
        maps, lifted = self._maps(photos, cover, autocast).split([MAP_WIDTH, LIFTED_WIDTH], dim=-1)
        hulls = _hulls(photos, cover, self.config.volume_side)
        x = self._volume(photos, torch.cat([lifted, small, cover], dim=-1), hulls, autocast)
        with autocast:
            volume = self.volume(torch.cat([x, ring_means(self.around(x).relu_())], dim=-1)).float()
            smooth, detail, gates = self.logits(x).float().split([1, 8, SYMMETRIES], dim=-1)

        # Each symmetry carves as far as it is trusted: by how well it fits, and by what the U-Net sees at each place.
        few = torch.full_like(hulls.fit[:, :1], 1 / photos.rgba.shape[1])
        trust = self.trust(torch.cat([hulls.fit, hulls.fit * few, few], dim=-1))[:, None, None, None]
        carving = (packed(hulls.carved).unflatten(-1, (8, -1)) * (gates + 4 * trust)[..., None, :]).sum(-1)
        logits = 4 * doubled(smooth) + 2 * spread(detail - carving) + 1.5 * (2 * hulls.plain).clamp(0.01, 1).log()
        grid = GridField.of(logits.where(hulls.plain > 0, EMPTY_LOGIT))
        depths = self._depths(photos, grid)
        paint, told = self.painter(photos, small, depths, x, autocast) if self.painter else (None, 0)
        return Features(photos, maps.contiguous(), depths, volume + told, grid, paint)

    def _maps(
        self, photos: Photos, cover: Float[Tensor, "object view side side 1"], autocast: torch.autocast
    ) -> Float[Tensor, "object view side side channel"]:
        side, nearness = self.config.encoder_side, (4 / photos.distances)[..., None, None].expand_as(cover)
        rgba, others = packed(2 * photos.shrunk(side).flatten(0, 1) - 0.5), torch.cat([cover, nearness], dim=-1)
        pixels = torch.cat([rgba, others.flatten(0, 1), _lines(photos, side // 2)], dim=-1)
        lines = _lines(photos, side // 2 ** len(self.config.image_widths)).unflatten(-1, (2, 3))
        with autocast:
            x = self.stem(pixels.movedim(-1, 1)).movedim(1, -1)
            x = self.images(x, positional_encoding(lines, PLACE_OCTAVES).flatten(-2), len(cover))
            return self.maps(x).float().unflatten(0, cover.shape[:2])

    def _volume(
        self, photos: Photos, maps: Float[Tensor, "object view _ _ channel"], hulls: Hulls, autocast: torch.autocast
    ) -> Float[Tensor, "object side side side channel"]:
        side, device, (objects, views) = self.config.volume_side, maps.device, maps.shape[:2]
        points = HALF_SIDE * cell_centres(side, 3, device)[None]
        places, depth = photos.project(points)
        facing = F.normalize(photos.positions, dim=-1)[:, :, None].expand(-1, -1, side**3, -1)
        waves = depth * 2 ** torch.arange(1, 4, device=device)
        each = torch.cat([look_up(maps, places), facing, depth, depth.abs(), waves.sin(), waves.cos()], dim=-1)
        place = torch.cat([points, points.abs(), points[..., :2].norm(dim=-1, keepdim=True)], dim=-1)
        carved = hulls.carved_cells.flatten(1, 3)
        shared = [
            F.pad(place, (0, 1), value=1 / views).expand(objects, -1, -1),
            2 * packed(hulls.plain).flatten(1, 3) - 1,
            carved,
            2 * carved.repeat(1, 1, 2) * hulls.fit[:, None],
        ]
        low_side = side // 2 ** (len(self.config.volume_widths) - 1)
        low_places = positional_encoding(cell_centres(low_side, 3, device), PLACE_OCTAVES).view(*[low_side] * 3, -1)
        with autocast:
            each = self.lift(each).relu_()
            x = self.pool(torch.cat([each.mean(1), each.amax(1), torch.cat(shared, -1).to(each.dtype)], dim=-1))
            return self.volumes(x.view(objects, side, side, side, -1), low_places, objects)

    @torch.no_grad()
    def _depths(self, photos: Photos, grid: GridField) -> Float[Tensor, "object view side side 1"]:
        side = self.config.encoder_side // 4
        directions = photos.directions(side)
        origins, lengths = photos.positions[:, :, None].expand_as(directions), directions.norm(dim=-1, keepdim=True)
        march = grid.march(origins.flatten(1, 2), (directions / lengths).flatten(1, 2), self.config.coarse_samples)
        depths = march.mean_distance().view_as(lengths) / lengths - photos.distances[..., None]
        return depths.clamp(-2, 2).unflatten(2, (side, side))


def _hulls(photos: Photos, cover: Float[Tensor, "object view _ _ 1"], side: int) -> Hulls:
    points = HALF_SIDE * cell_centres(2 * side, 3, cover.device)[None]
    plain = look_up(cover, photos.project(points)[0]).amin(1).view(len(cover), *[2 * side] * 3, 1)
    fine = torch.cat([plain, symmetric_hulls(plain[..., 0])], dim=-1)
    cells = packed(fine).unflatten(-1, (8, -1)).mean(-2)
    missing = shortfalls(cells, photos).clamp(min=0)
    fit = torch.cat([(-missing / tolerance).exp() for tolerance in FIT_TOLERANCES], dim=-1)
    return Hulls(plain, plain - fine[..., 1:], cells[..., :1] - cells[..., 1:], fit)


def _lines(photos: Photos, side: int) -> Float[Tensor, "image side side 6"]:
    """Each pixel's ray, as its direction and its point nearest to the cube's centre."""
    directions, origins = F.normalize(photos.directions(side), dim=-1), photos.positions[:, :, None]
    nearest = origins - directions * (origins * directions).sum(-1, keepdim=True)
    return torch.cat([directions, nearest], dim=-1).view(-1, side, side, 6)
