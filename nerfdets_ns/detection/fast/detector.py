"""`nerfdets-fast`: depth places every pixel in the room, the pixels vote for boxes, and a second stage mends them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from einops import repeat
from jaxtyping import Float, Int
from torch import Tensor, nn

from nerfdets_ns.detection.detector import SCORING_MIN_SCORE
from nerfdets_ns.detection.encoded import patches_of
from nerfdets_ns.detection.fast.augment import Variation, badly_tracked, turned_about_z
from nerfdets_ns.detection.fast.config import TRAINING_VIEWS, FastConfig
from nerfdets_ns.detection.fast.depth import PIXEL_WIDTH, UPSAMPLING, DepthMaps, DepthNetwork, Glance, depth_losses
from nerfdets_ns.detection.fast.overlap import aligned
from nerfdets_ns.detection.fast.placed import Placed, covering
from nerfdets_ns.detection.fast.planes import snapped
from nerfdets_ns.detection.fast.refine import Refined, Refiner, jittered, refinement_losses
from nerfdets_ns.detection.fast.surface import Lifting, Surface
from nerfdets_ns.detection.fast.tidy import tidied
from nerfdets_ns.detection.fast.tiles import tiles, window, within
from nerfdets_ns.detection.fast.volume import Context
from nerfdets_ns.detection.fast.votes import Voter, Votes, owners, propose, vote_losses
from nerfdets_ns.detection.field import Rendering
from nerfdets_ns.geometry.boxes import Boxes, joined
from nerfdets_ns.geometry.cameras import Cameras, Rays, image_rays
from nerfdets_ns.ops.dinov2 import FEATURE_WIDTH
from nerfdets_ns.scene import Example, Views

TRAINING_VOTERS = 5000
DRAWS = 6
"""The second stage looks at so many shares of the votes, each about as large as in training, and takes the mean."""
DRAWS_PER_PASS = {"cpu": 1, "cuda": DRAWS}
TRAINED_BEST, TRAINED_OTHERS = 28, 14
"""Of the proposals, training scores the best and some of the rest."""
MIN_PROPOSALS, POINTS_PER_PROPOSAL = 96, 450
SEAM_METRES = 0.3
"""Two tiles both keep a box this near to their seam, so that neither loses it."""
MAX_SCORE = 0.999
"""Only true boxes have a score of 1."""
DROPOUT = 0.15
GUESS_ERROR = 0.1
"""Added to each view's guess in training, since the guesses for unseen rooms are that much worse."""
MEASURED_SLACK_METRES, PREDICTED_SLACK_METRES = 0.025, 0.1
"""How far outside its box a point may lie."""


class FastDetector(nn.Module):
    """It has the methods of `Detector`, and keeps no scene either."""

    confident_score = 0.5
    affordable_rays = 40_000

    def __init__(self, config: FastConfig, classes: Sequence[str], oriented: bool) -> None:
        super().__init__()
        self.config, self.classes, self.oriented = config, tuple(classes), oriented
        self.use_bfloat16 = False
        """Whether the backbone runs in bfloat16."""
        self.depth = DepthNetwork(config)
        self.looks = nn.Linear(FEATURE_WIDTH, PIXEL_WIDTH)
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
        return patches_of(views, self.device, self.use_bfloat16)

    def glance(self, views: Views) -> tuple[Glance, Cameras]:
        """With cameras that have one pixel a patch."""
        features = self.features_of(views).float()
        cameras = covering(views.cameras.to(self.device), features)
        return self.depth.glance(features, cameras), cameras

    @torch.no_grad()
    def encode(self, views: Views) -> Placed:
        views = replace(views, depth=None).to(self.device)
        views = replace(views, features=(features := self.features_of(views).float()))
        maps = self._with_looks(replace(self.depth(*self.glance(views)), searches=[]), features, 1.0)
        return Placed(views.cameras, views.images.permute(0, 2, 3, 1) / 255, maps)

    @torch.no_grad()
    def detect(self, encoded: Placed, min_score: float = SCORING_MIN_SCORE) -> Boxes:
        """Best first, on the CPU."""
        room_from_own = _own_frame(encoded.cameras.to("cpu"))
        cameras = covering(encoded.cameras, encoded.maps.features).moved(room_from_own.inverse().to(self.device))
        surface, floor = self.lifting(encoded.maps, cameras)
        room_from_own[2, 3] = floor
        random, found = torch.Generator().manual_seed(0), Boxes.of([], [], []).to(torch.float32)
        density = max(1, min(len(cameras), self.config.views) / TRAINING_VIEWS)
        for core, needed in tiles(surface.points):
            boxes = self._boxes(surface[needed], density, random, min_score)
            boxes = boxes[within(boxes.center, core, SEAM_METRES)]
            # Earlier tiles' boxes take part only where they are near enough to be the same objects.
            near = torch.zeros_like(found.score, dtype=torch.bool).index_fill_(0, within(found.center, core, 1.5), True)
            found = joined([found[~near], tidied(joined([found[near], boxes]))])
        boxes = found[found.score.argsort(descending=True, stable=True)].moved(room_from_own)
        boxes = boxes[boxes.score >= min_score]
        if not self.oriented:
            boxes = replace(aligned(boxes), yaw=torch.zeros_like(boxes.yaw))
        return snapped(boxes, encoded.cameras, encoded.colors.mean(-1), encoded.maps.log_depth)

    def render(self, encoded: Placed, rays: Rays, bounds: Float[Tensor, "2 3"] | None = None) -> Rendering:
        """Any number of rays, on the CPU. With `bounds`, only that block of the room is rendered."""
        rendering = encoded.voxels.render(rays.to(self.device), None if bounds is None else bounds.to(self.device))
        return Rendering(*(output.cpu() for output in rendering))

    def forward(self, example: Example) -> dict[str, Tensor]:
        """The losses of depth, where the data has it, and of both stages."""
        random = torch.Generator().manual_seed(example.seed or 0)
        variation, views = Variation.drawn(random, self.oriented), example.sources
        features = self.features_of(views).float()
        cameras = variation.cameras(covering(views.cameras, features))
        tracked = badly_tracked(cameras, random)
        kept = (torch.rand(FEATURE_WIDTH, generator=random) > DROPOUT).to(self.device) / (1 - DROPOUT)
        error = GUESS_ERROR * torch.randn(len(views), 1, 1, generator=random).to(self.device)
        has_depth = views.depth is not None and bool(views.depth.any())
        # With no depth to hold it, the depth network would drift as it learnt from the boxes.
        with torch.set_grad_enabled(has_depth and torch.is_grad_enabled()):
            glance = self.depth.glance(features, tracked, kept)
            maps = self.depth(replace(glance, log_depth=glance.log_depth + error), tracked)
        surface, floor = self.lifting(self._with_looks(maps, features, kept), covering(tracked, maps.features))

        depth, losses = torch.zeros_like(maps.log_depth), {}
        if has_depth and views.depth is not None:
            depth = variation.scale * F.interpolate(views.depth[None], depth.shape[1:], mode="nearest-exact")[0]
            # A view cannot show that the world was scaled, so its guess is judged in true metres.
            guess = glance.log_depth + math.log(variation.scale)
            losses = depth_losses(guess, maps, depth.log().where(depth > 0, torch.nan))
        known, up_to_floor = depth.flatten() > 0, depth.new_tensor([0, 0, floor])
        measured = image_rays(covering(cameras, maps.features)).at(depth.view(-1, 1))[:, 0] - up_to_floor
        places = measured.where(known[:, None], surface.points)
        slack = torch.where(known, MEASURED_SLACK_METRES, PREDICTED_SLACK_METRES)
        truth = variation.boxes(example.boxes)
        return losses | self._box_losses(
            surface, places, slack, replace(truth, center=truth.center - up_to_floor), random
        )

    def _box_losses(
        self,
        surface: Surface,
        places: Float[Tensor, "point 3"],
        slack: Float[Tensor, " point"],
        truth: Boxes,
        random: torch.Generator,
    ) -> dict[str, Tensor]:
        """`places` are where the points truly lie, as far as that is known."""
        # One tile keeps the cost of a step the same in any room.
        part = window(surface.points, surface.points[torch.randint(len(surface), (), generator=random), :2])
        asked = torch.randperm(len(part), generator=random)[:TRAINING_VOTERS].to(self.device)
        votes, owner = self._votes(surface[part], asked), owners(places[part[asked]], slack[part[asked]], truth)
        proposals = propose(votes, MIN_PROPOSALS)
        rest = proposals[TRAINED_BEST:]
        proposals = joined(
            [proposals[:TRAINED_BEST], rest[torch.randperm(len(rest), generator=random)[:TRAINED_OTHERS]]]
        )
        boxes = joined([proposals, jittered(truth[owner[owner >= 0].unique()], random)])
        refined = self.refiner(votes, boxes, len(asked) / len(part), random)
        return vote_losses(votes, owner, truth) | refinement_losses(boxes, refined, truth, len(proposals))

    def _with_looks(self, maps: DepthMaps, features: Tensor, kept: Tensor | float) -> DepthMaps:
        """A short way from the backbone to the points, by which new classes are learnt without touching depth."""
        looks = self.depth.adapted(self.looks, features, kept)
        return replace(
            maps, features=maps.features + repeat(looks, "v y x c -> v (y i) (x j) c", i=UPSAMPLING, j=UPSAMPLING)
        )

    def _votes(self, surface: Surface, asked: Int[Tensor, " asked"], density: float = 1.0) -> Votes:
        return self.voter(surface[asked], self.context(surface, asked, density))

    def _boxes(self, surface: Surface, density: float, random: torch.Generator, min_score: float) -> Boxes:
        """On the CPU, which is quicker with so few. A box comes once for each class that it may be."""
        votes = self._votes(surface, torch.arange(len(surface), device=self.device), density)
        proposals = propose(votes, max(MIN_PROPOSALS, len(surface) // POINTS_PER_PROPOSAL))
        draws = DRAWS_PER_PASS.get(self.device.type, 1)
        shares = torch.randperm(len(surface), generator=random).to(self.device).tensor_split(DRAWS // draws)
        parts = [self.refiner(votes[share], proposals, density / DRAWS, random, draws) for share in shares]
        refined = Refined.mean(parts, DRAWS)
        scores = refined.logits.sigmoid().clamp(max=MAX_SCORE).cpu()
        box, label = (scores >= min_score).nonzero(as_tuple=True)
        return replace(refined.boxes.to("cpu")[box], label=label, score=scores[box, label])


def _own_frame(cameras: Cameras) -> Float[Tensor, "4 4"]:
    """Room from a frame that the cameras alone decide, so that the boxes are the same wherever the data puts them."""
    x, y, _ = cameras.world_from_camera[0, :3, 0].tolist()
    quarter_turns = round(math.atan2(y, x) / (math.pi / 2))
    return turned_about_z(quarter_turns * math.pi / 2, *cameras.positions.mean(0).tolist()[:2]).to(cameras.positions)
