"""Where along its ray a patch is found again in other views."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor

from nerfdets_ns.geometry.cameras import Cameras, image_rays

NEAREST_METRES = 0.05
CANDIDATE_NEIGHBORS = 48
VIEWS_PER_TABLE = {"cpu": 2, "cuda": 256}
"""A CPU is fastest on tables that fit its caches."""


@dataclass(frozen=True)
class Pairs:
    """Each view with some others. At depth d, a patch lies at `start + d * step` in the other's clip space."""

    other: Int[Tensor, "view other"]
    start: Float[Tensor, "3 view other 1"]
    step: Float[Tensor, "3 view other patch"]
    directions: Float[Tensor, "view 1 patch 3"]
    baselines: Float[Tensor, "view other 1 3"]
    """From the other camera to the view's own."""

    @staticmethod
    def of(cameras: Cameras, other: Int[Tensor, "view other"], patches: slice = slice(None)) -> "Pairs":
        """The cameras have one pixel a patch."""
        clip = cameras.reframed(2, 2, scale=(2 / cameras.width, 2 / cameras.height), shift=-1)
        from_world, positions = clip.image_from_world[other], cameras.positions[:, None]
        directions = image_rays(cameras).directions.view(len(cameras), 1, -1, 3)[:, :, patches]
        start, step = from_world @ F.pad(positions, (0, 1), value=1.0)[..., None], from_world[..., :3] @ directions.mT
        baselines = (positions - cameras.positions[other])[:, :, None]
        return Pairs(other, start.permute(2, 0, 1, 3), step.permute(2, 0, 1, 3), directions, baselines)

    def at(self, log_depth: Float[Tensor, "view patch depth"]) -> "Sightings":
        x, y, z = self.start[..., None] + self.step[..., None] * log_depth.exp()[:, None]
        ahead = z.clamp(min=NEAREST_METRES)
        x, y = x / ahead, y / ahead
        inside = (torch.maximum(x.abs(), y.abs()) < 1) & (z > NEAREST_METRES)
        return Sightings(self.other, torch.stack([x, y], dim=-1), ahead.log(), inside)

    def parallax(
        self, log_depth: Float[Tensor, "view patch"]
    ) -> tuple[Float[Tensor, "view other patch"], Float[Tensor, "view other patch"]]:
        """The sine and cosine of the angle between the two cameras' rays to each patch."""
        own = self.directions * log_depth.exp()[:, None, :, None]
        cosine = F.cosine_similarity(own, own + self.baselines, dim=-1)
        return (1 - cosine.square()).clamp(min=0).sqrt(), cosine


class Sightings(NamedTuple):
    """Points on the patches' rays, as the other views see them."""

    other: Int[Tensor, "view other"]
    place: Float[Tensor, "view other patch depth 2"]
    """From -1 to 1 across the image."""
    log_depth: Float[Tensor, "view other patch depth"]
    inside: Bool[Tensor, "view other patch depth"]

    def behind(self, log_depth: Float[Tensor, "view row column"]) -> Float[Tensor, "view other patch depth"]:
        """How far each point lies behind the surface that the other view shows there."""
        maps = log_depth[self.other.flatten(), None]
        surface = F.grid_sample(maps, self.place.flatten(0, 1), padding_mode="border", align_corners=False)
        return self.log_depth - surface.view_as(self.log_depth)

    def likeness(
        self, descriptors: Float[Tensor, "view row column channel"]
    ) -> Float[Tensor, "view other patch depth"]:
        """Interpolating the likeness of all pairs of patches is far cheaper than interpolating their descriptors."""
        flat = descriptors.flatten(1, 2)
        others = flat.mT.contiguous().index_select(0, self.other.flatten())
        count = VIEWS_PER_TABLE.get(flat.device.type, 1)
        parts = flat.split(count), others.unflatten(0, self.other.shape).split(count), self.place.split(count)
        found = [
            F.grid_sample(
                (own[:, None] @ other).view(-1, 1, *descriptors.shape[1:3]),
                place.flatten(0, 2)[:, None],
                padding_mode="border",
                align_corners=False,
            )
            for own, other, place in zip(*parts, strict=True)
        ]
        return torch.cat(found).view_as(self.log_depth)


def nearest_views(
    cameras: Cameras, log_depth: Float[Tensor, "view row column"], count: int
) -> Int[Tensor, "view other"]:
    """For each view, those that look at the nearest places. A lone view gets itself."""
    forward = cameras.world_from_camera[:, :3, 2]
    aims = cameras.positions + forward * log_depth.flatten(1).median(1).values.exp()[:, None]
    distances = torch.cdist(aims, aims).fill_diagonal_(torch.inf)
    return distances.topk(max(1, min(count, len(cameras) - 1)), largest=False).indices


@torch.no_grad()
def choose_pairs(cameras: Cameras, log_depth: Float[Tensor, "view row column"], count: int) -> Pairs:
    """For each view, those that see most of it, from far enough to the side. They are chosen to cover it all."""
    some = slice(2, None, 5)
    candidates = Pairs.of(cameras, nearest_views(cameras, log_depth, CANDIDATE_NEIGHBORS), some)
    own = log_depth.flatten(1)[:, some, None]
    seen = candidates.at(own)
    closeness = (-(seen.log_depth - own[:, None]).square() - (seen.behind(log_depth) / 0.5).square()).exp()
    sine, cosine = candidates.parallax(own[..., 0])
    worth = (closeness * seen.inside)[..., 0] * (4 * sine).tanh() * ((1 + cosine) / 2) ** 4
    wanted, chosen = torch.ones_like(worth[:, :1]), []
    for _ in range(min(count, worth.shape[1])):
        chosen.append(best := (worth * wanted).sum(-1).argmax(1, keepdim=True))
        row = best[..., None].expand_as(wanted)
        wanted = wanted * (1 - 0.6 * worth.gather(1, row).clamp(min=0))
        worth.scatter_(1, row, -1)
    return Pairs.of(cameras, candidates.other.gather(1, torch.cat(chosen, dim=1)))
