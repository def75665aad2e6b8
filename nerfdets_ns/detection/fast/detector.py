"""`nerfdets-fast`: depth places every pixel in the room, the pixels vote for boxes, and a second stage mends them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from nerfdets_ns.detection.fast.augment import Variation, badly_tracked, turned_about_z
from nerfdets_ns.detection.fast.config import FastConfig
from nerfdets_ns.detection.fast.depth import DepthMaps, DepthNetwork, Glance, depth_losses
from nerfdets_ns.detection.fast.planes import snapped
from nerfdets_ns.detection.fast.refine import Refiner, aligned, jittered, refinement_losses
from nerfdets_ns.detection.fast.surface import Lifting, Surface
from nerfdets_ns.detection.fast.tidy import tidied
from nerfdets_ns.detection.fast.volume import Context
from nerfdets_ns.detection.fast.votes import Voter, Votes, owners, propose, vote_losses
from nerfdets_ns.detection.fast.voxels import Voxels
from nerfdets_ns.detection.field import Rendering
from nerfdets_ns.geometry.boxes import Boxes, joined
from nerfdets_ns.geometry.cameras import Cameras, Rays, image_rays
from nerfdets_ns.ops.dinov2 import FEATURE_WIDTH, patch_features
from nerfdets_ns.scene import Example, Views

TRAINING_VOTERS = 5000
TRAINING_PROPOSALS = 40
PROPOSALS = 128
DROPOUT = 0.15
GUESS_ERROR = 0.1
"""Added to each view's guess in training, since the guesses for unseen rooms are that much worse."""
TILE_METRES, TILE_MARGIN_METRES = 9.6, 2.0
TRUSTED_SHARE, EDGE_STEP = 0.75, 0.3
SLACK_METRES = {"measured": 0.025, "predicted": 0.1}
"""How far outside its box a point may lie."""


@dataclass(frozen=True)
class Placed:
    """A room's views, with each pixel's depth."""

    cameras: Cameras
    colors: Float[Tensor, "view height width 3"]
    maps: DepthMaps

    def __getitem__(self, views: list[int]) -> "Placed":
        maps = self.maps
        chosen = DepthMaps(maps.log_depth[views], maps.log_spread[views], maps.features[views], [])
        return Placed(self.cameras[views], self.colors[views], chosen)

    def trusted_depth(self) -> Float[Tensor, "view height width"]:
        """In metres, at the images' size. It is 0 where it is doubtful, and across edges."""
        log_depth, log_spread = self.maps.log_depth[:, None], self.maps.log_spread[:, None]
        step = F.max_pool2d(log_depth, 3, 1, 1) + F.max_pool2d(-log_depth, 3, 1, 1)
        doubt = torch.maximum(log_spread - log_spread.quantile(TRUSTED_SHARE), step - EDGE_STEP)
        maps = F.interpolate(torch.cat([log_depth, doubt], dim=1), self.colors.shape[1:3], mode="bilinear")
        return maps[:, 0].exp() * (maps[:, 1] <= 0)

    @cached_property
    def voxels(self) -> Voxels:
        depth, colors = self.trusted_depth()[:, 1::2, 1::2], self.colors[:, 1::2, 1::2]
        points = image_rays(_covering(self.cameras, colors)).at(depth.reshape(-1, 1))[:, 0]
        return Voxels.of(points[depth.flatten() > 0], colors[depth > 0])


class FastDetector(nn.Module):
    """It has the methods of `Detector`, and keeps no scene either."""

    confident_score = 0.4
    affordable_rays = 40_000

    def __init__(self, config: FastConfig, classes: Sequence[str], oriented: bool) -> None:
        super().__init__()
        self.config, self.classes, self.oriented = config, tuple(classes), oriented
        self.use_bfloat16 = False
        """Whether the backbone runs in bfloat16."""
        self.depth = DepthNetwork(config)
        self.lifting = Lifting()
        self.context = Context(config)
        self.voter = Voter(config.head_width, len(classes))
        self.refiner = Refiner(config.head_width, len(classes))

    @property
    def device(self) -> torch.device:
        return self.depth.mean.device

    @property
    def bounds(self) -> Float[Tensor, "2 3"]:
        """Those of a usual room. The detector itself has none."""
        return torch.tensor([[-3.2, -3.2, 0], [3.2, 3.2, 2.6]])

    def features_of(self, views: Views) -> Float[Tensor, "view row column channel"]:
        if views.features is not None:
            return views.features.to(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.use_bfloat16):
            return patch_features(views.images.to(self.device))

    def glance(self, views: Views) -> tuple[Glance, Cameras]:
        """With cameras that have one pixel a patch."""
        features = self.features_of(views)
        cameras = _covering(views.cameras.to(self.device), features)
        return self.depth.glance(features, cameras), cameras

    @torch.no_grad()
    def encode(self, views: Views) -> Placed:
        maps = replace(self.depth(*self.glance(views)), searches=[])
        return Placed(views.cameras.to(self.device), views.images.to(self.device).permute(0, 2, 3, 1) / 255, maps)

    @torch.no_grad()
    def detect(self, encoded: Placed, min_score: float = 0.01, snap=True, again=1) -> Boxes:
        """Best first, on the CPU."""
        # A frame that the cameras alone decide gives the same boxes wherever the data puts the room.
        x, y, _ = encoded.cameras.world_from_camera[0, :3, 0].tolist()
        middle = encoded.cameras.positions.mean(0).tolist()
        room_from_own = turned_about_z(math.pi / 2 * round(math.atan2(y, x) / (math.pi / 2)), *middle[:2])
        cameras = _covering(encoded.cameras, encoded.maps.features).moved(room_from_own.inverse().to(self.device))
        surface, floor = self.lifting(encoded.maps, cameras)
        room_from_own[2, 3] = floor
        random = torch.Generator().manual_seed(0)
        found = []
        for core in _tiles(surface.points):
            part = surface[_within(surface.points, core, TILE_MARGIN_METRES)]
            boxes = self._boxes(part, random, min_score, again)
            found.append(boxes[_within(boxes.center, core, 0.3)])
        boxes = tidied(joined(found))
        boxes = boxes[boxes.score >= min_score].to("cpu").moved(room_from_own)
        boxes = boxes if self.oriented else _unturned(boxes)
        if snap:
            boxes = snapped(boxes.to(self.device), encoded.cameras, encoded.colors.mean(-1), encoded.maps.log_depth).to(
                "cpu"
            )
        return boxes

    def render(self, encoded: Placed, rays: Rays, bounds: Float[Tensor, "2 3"] | None = None) -> Rendering:
        """Any number of rays, on the CPU. With `bounds`, only that block of the room is rendered."""
        rendering = encoded.voxels.render(rays.to(self.device), None if bounds is None else bounds.to(self.device))
        return Rendering(*(output.cpu() for output in rendering))

    def _boxes(self, surface: Surface, random: torch.Generator, min_score: float, again) -> Boxes:
        votes = self._votes(surface, torch.arange(len(surface), device=self.device))
        boxes = propose(votes, PROPOSALS)
        for _ in range(again):
            refined = self.refiner(votes, boxes, 1.0, random)
            boxes = refined.boxes
        box, label = (refined.logits.sigmoid() >= min_score).nonzero(as_tuple=True)
        return replace(refined.boxes[box], label=label, score=refined.logits[box, label].sigmoid().clamp(max=0.999))

    def _votes(self, surface: Surface, asked: Int[Tensor, " asked"]) -> Votes:
        return self.voter(surface[asked], self.context(surface, asked))

    def forward(self, example: Example) -> dict[str, Tensor]:
        random = torch.Generator().manual_seed(example.seed or 0)
        variation, views = Variation.drawn(random, self.oriented), example.sources
        features = self.features_of(views)
        cameras = variation.cameras(_covering(views.cameras, features))
        tracked = badly_tracked(cameras, random)
        kept = (torch.rand(FEATURE_WIDTH, generator=random) > DROPOUT).to(self.device) / (1 - DROPOUT)
        glance = self.depth.glance(features, tracked, kept)
        error = GUESS_ERROR * torch.randn(len(views), 1, 1, generator=random).to(self.device)
        maps = self.depth(replace(glance, log_depth=glance.log_depth + error), tracked)
        surface, floor = self.lifting(maps, _covering(tracked, maps.features))
        losses, places, slack = {}, surface.points, torch.full_like(surface.points[:, 0], SLACK_METRES["predicted"])
        if views.depth is not None:
            depth = variation.scale * F.interpolate(
                views.depth[:, None], maps.log_depth.shape[1:], mode="nearest-exact"
            )
            known = depth.flatten() > 0
            losses = depth_losses(
                glance.log_depth + math.log(variation.scale), maps, depth.log().where(depth > 0, torch.nan)[:, 0]
            )
            measured = image_rays(_covering(cameras, maps.features)).at(depth.view(-1, 1))[:, 0]
            places = (measured - measured.new_tensor([0, 0, floor])).where(known[:, None], places)
            slack = slack.masked_fill(known, SLACK_METRES["measured"])

        # One tile keeps the cost of a step the same in any room.
        middle = surface.points[torch.randint(len(surface), (), generator=random), :2]
        window = _within(surface.points, torch.stack([middle, middle]), TILE_METRES / 2 + TILE_MARGIN_METRES)
        window = window[_within(surface.points[window], _extent(surface.points[window]), 0.1)]
        asked = torch.randperm(len(window), generator=random)[:TRAINING_VOTERS].to(self.device)
        truth = variation.boxes(example.boxes)
        truth = replace(truth, center=truth.center - truth.center.new_tensor([0, 0, floor]))
        votes = self._votes(surface[window], asked)
        owner = owners(places[window[asked]], slack[window[asked]], truth)
        truth_seen = truth[owner[owner >= 0].unique()]
        proposals = propose(votes, TRAINING_PROPOSALS)
        boxes = joined([proposals, jittered(truth_seen, random)])
        refined = self.refiner(votes, boxes, len(asked) / len(window), random)
        return losses | vote_losses(votes, owner, truth) | refinement_losses(boxes, refined, truth, len(proposals))


def _unturned(boxes: Boxes) -> Boxes:
    """For data whose boxes have no yaw."""
    return replace(aligned(boxes, torch.zeros_like(boxes.yaw)), yaw=torch.zeros_like(boxes.yaw))


def _covering(cameras: Cameras, maps: Float[Tensor, "view row column channel"]) -> Cameras:
    return cameras.resized(maps.shape[2], maps.shape[1])


def _extent(points: Float[Tensor, "point 3"]) -> Float[Tensor, "2 2"]:
    """The floor that the points cover, but for a few strays."""
    strays = min(len(points) // 100, 300) + 1
    return torch.stack([points[:, :2].kthvalue(rank, dim=0).values for rank in (strays, len(points) + 1 - strays)])


def _tiles(points: Float[Tensor, "point 3"]) -> Iterator[Float[Tensor, "2 2"]]:
    low, high = _extent(points)
    counts = ((high - low) / TILE_METRES).ceil().clamp(min=1)
    size = (high - low) / counts
    for tile in ((points[:, :2] - low) / size.clamp(min=1e-3)).floor().clamp(0 * counts, counts - 1).unique(dim=0):
        yield low + size * torch.stack([tile, tile + 1])


def _within(points: Float[Tensor, "point 3"], area: Float[Tensor, "2 2"], margin: float) -> Int[Tensor, " inside"]:
    return ((points[:, :2] >= area[0] - margin) & (points[:, :2] <= area[1] + margin)).all(1).nonzero()[:, 0]
