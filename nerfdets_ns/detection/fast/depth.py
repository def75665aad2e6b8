"""Metric depth: a guess from each view alone, corrected by where its patches are found in other views."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.detection.fast.config import FastConfig
from nerfdets_ns.detection.fast.layers import ImageBlock, mlp, norm
from nerfdets_ns.detection.fast.matching import Pairs, choose_pairs
from nerfdets_ns.geometry.cameras import Cameras, image_rays
from nerfdets_ns.ops.dinov2 import FEATURE_WIDTH
from nerfdets_ns.ops.muon import Readout

DESCRIPTOR_WIDTH = 32
HYPOTHESES = 11
USUAL_FOCAL_PATCHES = 13.5
USUAL_LOG_DEPTH = 0.5
LOG_DEPTH_LIMITS = (-2.5, 2.5)
UPSAMPLING = 2
PIXEL_WIDTH = 48
PAIR_WIDTH, PAIR_HEADS = 12, 2
SPREAD_UNIT = 0.05


@dataclass(frozen=True)
class Glance:
    """What each view shows by itself. It depends on neither the scale of the poses nor the other views."""

    hidden: Float[Tensor, "view row column channel"]
    descriptors: Float[Tensor, "view row column descriptor"]
    log_depth: Float[Tensor, "view row column"]


@dataclass(frozen=True)
class Search:
    """One sweep's look along each patch's ray."""

    pairs: Pairs
    tried: Float[Tensor, "view patch depth"]
    log_odds: Float[Tensor, "view other patch outcome"]
    """Log probabilities of a match at each depth and, last, of none."""
    matched: Float[Tensor, "view other patch"]
    """The log depth at which each other view finds the patch."""
    log_depth: Float[Tensor, "view row column"]


@dataclass(frozen=True)
class DepthMaps:
    """At twice the resolution of the patches."""

    log_depth: Float[Tensor, "view height width"]
    log_spread: Float[Tensor, "view height width"]
    """The expected error of the log depth, in units of `SPREAD_UNIT`."""
    features: Float[Tensor, "view height width channel"]
    searches: list[Search]


class Sweep(nn.Module):
    """Weighted fusion, of what each other view says about a patch's depth."""

    def __init__(self, width: int, reach: float) -> None:
        super().__init__()
        self.reach = reach
        self.sharpness = nn.Parameter(torch.tensor([2.3, 1.8, -1.0]))
        self.judge = mlp(9, 24, PAIR_HEADS * 3 + PAIR_WIDTH)
        self.absorb = nn.Linear(PAIR_WIDTH + 2 * PAIR_HEADS, width)
        self.block = ImageBlock(width)
        self.step = Readout(width, 1 + PAIR_HEADS)

    def forward(
        self,
        hidden: Float[Tensor, "view row column channel"],
        log_depth: Float[Tensor, "view row column"],
        pairs: Pairs,
        descriptors: Float[Tensor, "view row column descriptor"],
    ) -> tuple[Tensor, Search]:
        shifts = torch.linspace(-1, 1, HYPOTHESES, device=hidden.device)
        tried = log_depth.flatten(1)[..., None] + self.reach * shifts
        seen = pairs.at(tried)
        likeness, behind = seen.likeness(descriptors), seen.behind(log_depth).clamp(-1, 1)
        gain, threshold, pull = self.sharpness.exp()
        logits = (gain * likeness - pull * shifts.square()).masked_fill(~seen.inside, -30)
        log_odds = F.pad(logits - threshold, (0, 1)).log_softmax(-1)
        where = logits.softmax(-1)
        shift, gap, found = where @ shifts, (where * behind).sum(-1) / self.reach, 1 - log_odds[..., -1].exp()
        sine, cosine = pairs.parallax(log_depth.flatten(1))
        spread, peak = where @ shifts.square() - shift.square(), (where * likeness).sum(-1)
        cues = [
            2 * shift,
            gap,
            gap.abs(),
            4 * spread,
            2 * found,
            2 * peak,
            2 * sine,
            cosine,
            seen.inside.float().mean(-1),
        ]
        judged = self.judge(torch.stack(cues, dim=-1))
        trust, by_shift, by_gap, notes = judged.split([PAIR_HEADS] * 3 + [PAIR_WIDTH], dim=-1)
        weights = trust.clamp(max=6).exp() * (found * sine * seen.inside.any(-1))[..., None]
        total = weights.sum(1) + 0.1
        said = (weights * (shift[..., None] * (1 + by_shift) + gap[..., None] * by_gap)).sum(1) / total
        notes = (weights[..., :1] * notes).sum(1) / total[..., :1]
        heard = torch.cat([3 * said, total.log(), notes], dim=-1).unflatten(1, hidden.shape[1:3])
        hidden = self.block(hidden + self.absorb(heard))
        step = self.step(norm(hidden))
        moved = 0.3 * step[..., 0] + (step[..., 1:].sigmoid() * said.unflatten(1, hidden.shape[1:3])).sum(-1)
        matched = log_depth.flatten(1)[:, None] + self.reach * shift
        return hidden, Search(pairs, tried, log_odds, matched, log_depth + self.reach * moved)


class DepthNetwork(nn.Module):
    mean: Float[Tensor, " channel"]
    variance: Float[Tensor, " channel"]

    def __init__(self, config: FastConfig) -> None:
        super().__init__()
        width, self.neighbors = config.image_width, config.neighbors
        self.register_buffer("mean", torch.zeros(FEATURE_WIDTH))
        self.register_buffer("variance", torch.ones(FEATURE_WIDTH))
        self.adapter = nn.Linear(FEATURE_WIDTH, width + DESCRIPTOR_WIDTH)
        self.rays = nn.Linear(3, width)
        self.mixer, self.first = mlp(width, 2 * width, width), ImageBlock(width)
        self.guess, self.describe = Readout(width, 1), Readout(width, DESCRIPTOR_WIDTH)
        self.sweeps = nn.ModuleList(Sweep(width, reach) for reach in config.sweeps)
        self.last = ImageBlock(width)
        self.detail = nn.Linear(width, UPSAMPLING**2 * PIXEL_WIDTH)
        self.fine = Readout(PIXEL_WIDTH, 2)

    def calibrate(self, features: Float[Tensor, "*patch channel"]) -> None:
        """A few of the backbone's channels are far larger than the rest, and would slow learning."""
        self.variance[:], self.mean[:] = torch.var_mean(features.flatten(0, -2).float(), dim=0)

    def adapted(self, layer: nn.Linear, features: Float[Tensor, "*patch channel"], kept: Tensor | float) -> Tensor:
        """The layer over the standardised features. `kept` scales the channels, for dropout."""
        weight = layer.weight * (kept * (self.variance + 1e-2).rsqrt())
        return F.linear(features, weight, layer.bias - weight @ self.mean)

    def glance(
        self, features: Float[Tensor, "view row column channel"], cameras: Cameras, kept: Tensor | float = 1.0
    ) -> Glance:
        """The cameras have one pixel a patch."""
        adapted = self.adapted(self.adapter, features, kept)
        hidden, descriptors = adapted.split([self.rays.out_features, DESCRIPTOR_WIDTH], dim=-1)
        directions = image_rays(cameras).directions.view(len(cameras), -1, 3)
        across = (directions @ cameras.world_from_camera[:, :3, :2]) * 2
        rise = F.normalize(directions, dim=-1)[..., 2:] * 3
        hidden = hidden + self.rays(torch.cat([across, rise], dim=-1)).view_as(hidden)
        hidden = self.first(hidden + self.mixer(norm(hidden)))
        normed = norm(hidden)
        # A longer lens shows the same picture from farther away.
        zoom = (cameras.intrinsics[:, 0, 0] / USUAL_FOCAL_PATCHES).log()[:, None, None]
        log_depth = USUAL_LOG_DEPTH + zoom + self.guess(normed)[..., 0]
        descriptors = F.normalize(descriptors + self.describe(normed), dim=-1)
        return Glance(hidden, descriptors, log_depth)

    def forward(self, glance: Glance, cameras: Cameras) -> DepthMaps:
        hidden, log_depth, searches = glance.hidden, glance.log_depth, []
        pairs = choose_pairs(cameras, log_depth.clamp(*LOG_DEPTH_LIMITS), self.neighbors)
        for sweep in self.sweeps:
            # The first sweep teaches the descriptors enough, and their gradient is dear.
            descriptors = glance.descriptors.detach() if searches else glance.descriptors
            hidden, search = sweep(hidden, log_depth.detach().clamp(*LOG_DEPTH_LIMITS), pairs, descriptors)
            log_depth = search.log_depth
            searches.append(search)
        detail = self.detail(norm(self.last(hidden)))
        features = rearrange(detail, "view row column (y x c) -> view (row y) (column x) c", y=UPSAMPLING, x=UPSAMPLING)
        offset, log_spread = self.fine(features).unbind(-1)
        smooth = F.interpolate(log_depth[:, None], scale_factor=UPSAMPLING, mode="bilinear")[:, 0]
        return DepthMaps((smooth + 0.1 * offset).clamp(*LOG_DEPTH_LIMITS), log_spread.clamp(-3, 3), features, searches)


def depth_losses(
    guess: Float[Tensor, "view row column"], maps: DepthMaps, truth: Float[Tensor, "view height width"]
) -> dict[str, Tensor]:
    """`truth` is log depth at the maps' resolution, and NaN where it is unknown."""
    blocks = rearrange(truth, "view (row y) (column x) -> view row column (y x)", y=UPSAMPLING, x=UPSAMPLING)
    # The mean of a patch across an edge is a depth at which nothing lies.
    middle = blocks.nanmedian(-1).values
    mean = blocks.nanmean(-1)
    coarse = torch.where((mean - middle).abs() < 0.05, mean, middle)
    error = _error(maps.log_depth, truth)
    surprise = error.detach() / SPREAD_UNIT * (-maps.log_spread).exp() + maps.log_spread
    losses = {
        "guessed_depth": 2 * _known_mean(_error(guess, coarse), coarse),
        "depth": 10 * _known_mean(error.clamp(max=0.1) + 0.5 * (error - 0.1).clamp(min=0), truth),
        "spread": 0.2 * _known_mean(surprise, truth),
    }
    for index, search in enumerate(maps.searches):
        losses[f"sweep{index}_depth"] = 3 * _known_mean(_error(search.log_depth, coarse), coarse)
    return losses | ({"match": _match_loss(maps.searches[0], coarse)} if maps.searches else {})


def _match_loss(search: Search, truth: Float[Tensor, "view row column"]) -> Float[Tensor, ""]:
    """A patch should be found at its true depth where the other view sees it, and nowhere where it is hidden."""
    own = truth.nan_to_num().flatten(1)[..., None]
    seen = search.pairs.at(own)
    gap = seen.behind(truth.nan_to_num())[..., 0]
    # Undoing the subtraction in `behind` leaves the other view's map as sampled: here, its share of unknown depth.
    holes = seen.log_depth - seen.behind(truth.isnan().float())
    known = ((seen.inside & (holes < 0.01))[..., 0] & truth.isfinite().flatten(1)[:, None]).float()
    spacing = search.tried[..., 1:2] - search.tried[..., :1]
    shares = (1 - (search.tried - own).abs() / spacing).clamp(min=0)
    visible, hidden = known * (gap.abs() < 0.08) * (shares.sum(-1) > 0.99)[:, None], known * (gap > 0.2)
    at_truth = (search.log_odds[..., :-1].clamp(min=-12) * shares[:, None]).sum(-1)
    miss = (search.matched - own[:, None, :, 0]).abs()
    total = (visible * (10 * miss - at_truth) - hidden * search.log_odds[..., -1]).sum()
    return 0.5 * total / (visible + hidden).sum().clamp(min=1)


def _error(log_depth: Tensor, truth: Tensor) -> Tensor:
    return (log_depth - truth.nan_to_num()).abs()


def _known_mean(values: Tensor, truth: Tensor) -> Float[Tensor, ""]:
    known = truth.isfinite()
    return (values * known).sum() / known.sum().clamp(min=1)
