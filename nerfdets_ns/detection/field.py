"""The NeRF field: opacity at the grid's points, colour and depth along rays."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from nerfdets_ns.detection.config import DetectorConfig
from nerfdets_ns.detection.encoded import Encoded, strided_maps
from nerfdets_ns.detection.fpn import xavier_init
from nerfdets_ns.geometry.cameras import Rays
from nerfdets_ns.ops.encoding import encoded_width, positional_encoding
from nerfdets_ns.ops.lift import Lifted, lift
from nerfdets_ns.ops.lookup import FeatureMaps
from nerfdets_ns.ops.rendering import compositing_weights, depths_within, sample_depths

# Density is per this length, which is NeRF-Det's step along a ray.
DENSITY_UNIT_METRES = 0.124
CPU_POINTS_PER_PASS = 2**13


class Rendering(NamedTuple):
    color: Float[Tensor, "ray 3"]
    """RGB over black."""
    depth: Float[Tensor, " ray"]
    """z-depth."""
    opacity: Float[Tensor, " ray"]
    supported: Bool[Tensor, " ray"]
    """Whether enough views see enough of the ray for it to count in the losses."""


class Field(nn.Module):
    """An MLP over a point's position and over how well the views that see it agree."""

    def __init__(self, detector: DetectorConfig) -> None:
        super().__init__()
        self.config = config = detector.field
        self.mapping = nn.Linear(detector.width, config.feature_width)
        inputs = encoded_width(config.position_octaves) + 2 * (3 + config.feature_width)
        self.trunk = nn.ModuleList(nn.Linear(*ends) for ends in pairwise([inputs] + [config.width] * config.layers))
        self.density_head = nn.Linear(config.width + inputs, 1)
        self.bottleneck = nn.Linear(config.width + inputs, config.width)
        self.color_head = nn.Sequential(
            nn.Linear(config.width + encoded_width(config.direction_octaves), config.width // 2),
            nn.ReLU(inplace=True),
            nn.Linear(config.width // 2, 3),
        )
        for part in (self.trunk, self.density_head, self.bottleneck, self.color_head):
            xavier_init(part)

    def opacity(self, points: Float[Tensor, "point 3"], encoded: Encoded) -> Float[Tensor, " point"]:
        """0 where no view sees the point."""
        evidence, view_count = self.evidence_at_voxels(points, encoded)

        def density_at(points: Tensor, evidence: Tensor, view_count: Tensor) -> tuple[Tensor]:
            return (self.density(self.hidden(points, evidence), view_count).to(points.dtype),)

        with encoded.autocast():
            (density,) = in_passes(density_at, points, evidence, view_count)
        return -torch.expm1(-density) * (view_count > 0)

    def render(
        self, rays: Rays, encoded: Encoded, *, seed: int | None = None, bounds: Float[Tensor, "2 3"] | None = None
    ) -> Rendering:
        """`seed` jitters the samples. With `bounds`, sampling starts at that block and all beyond it is empty."""
        config = self.config
        depths = sample_depths(rays, config.near, config.far, config.samples, seed)
        inside = torch.ones_like(depths, dtype=torch.bool)
        if bounds is not None:
            enter, leave = depths_within(rays, bounds)
            depths = depths + (enter[:, None] - config.near).clamp(min=0)
            inside = depths <= leave[:, None]
        points = rays.at(depths).flatten(0, 1)
        evidence, view_count = self.evidence_on_rays(points, encoded)
        by_ray = (values.unflatten(0, depths.shape) for values in (points, evidence, view_count))
        with encoded.autocast():
            density, colors = in_passes(self.density_and_color, *by_ray, rays.directions)
        weights = compositing_weights(-torch.expm1(-density * inside * self.step_lengths(rays)))
        opacity = weights.sum(-1)
        return Rendering(
            color=(weights[..., None] * colors).sum(1),
            depth=((weights * depths).sum(-1) / (opacity + 1e-8)).clamp(min=config.near),
            opacity=opacity,
            supported=(view_count.view_as(depths) >= 2).sum(-1) > config.samples // 8,
        )

    def density_and_color(
        self,
        points: Float[Tensor, "ray sample 3"],
        evidence: Float[Tensor, "ray sample channel"],
        view_count: Int[Tensor, "ray sample"],
        directions: Float[Tensor, "ray 3"],
    ) -> tuple[Float[Tensor, "ray sample"], Float[Tensor, "ray sample 3"]]:
        hidden = self.hidden(points.flatten(0, 1), evidence.flatten(0, 1))
        density = self.density(hidden, view_count.flatten()).to(points.dtype).view_as(view_count)
        return density, self.color(hidden.unflatten(0, density.shape), directions)

    def evidence_on_rays(self, points: Float[Tensor, "point 3"], encoded: Encoded) -> Lifted:
        """The mean of the views' colours and features, then exp(-variance)."""
        maps = [FeatureMaps(encoded.colors), strided_maps(encoded.field_features)]
        moments, view_count = lift(points, encoded.cameras, maps, "moments")
        mean, variance = moments.chunk(2, dim=-1)
        return Lifted(torch.cat([mean, torch.exp(-variance)], dim=-1), view_count)

    def evidence_at_voxels(self, points: Float[Tensor, "point 3"], encoded: Encoded) -> Lifted:
        return self.evidence_on_rays(points, encoded)

    def hidden(
        self, points: Float[Tensor, "point 3"], evidence: Float[Tensor, "point channel"]
    ) -> Float[Tensor, "point hidden"]:
        # The encoding's high frequencies would swamp the gradient that reaches the offsets through the views.
        x = inputs = torch.cat([positional_encoding(points.detach(), self.config.position_octaves), evidence], dim=-1)
        for layer in self.trunk:
            x = layer(x).relu_()
        return torch.cat([x, inputs.to(x.dtype)], dim=-1)

    def density(self, hidden: Float[Tensor, "point hidden"], view_count: Tensor) -> Float[Tensor, " point"]:
        # A ReLU that is off everywhere would empty the volume and stop all learning for good.
        return F.softplus(self.density_head(hidden)[:, 0]) * (view_count > 0)

    def color(
        self, hidden: Float[Tensor, "ray sample hidden"], directions: Float[Tensor, "ray 3"]
    ) -> Float[Tensor, "ray sample 3"]:
        """The bottleneck has no activation, so it folds into the next layer. A ray's samples share their direction."""
        first, relu, last = self.color_head
        code = positional_encoding(directions, self.config.direction_octaves)
        of_ray = first(torch.cat([self.bottleneck.bias.expand(len(code), -1), code], dim=-1))
        weight = first.get_parameter("weight")[:, : self.config.width] @ self.bottleneck.weight
        return last(relu(F.linear(hidden, weight) + of_ray[:, None])).to(directions.dtype).sigmoid()

    def step_lengths(self, rays: Rays) -> Float[Tensor, "ray 1"]:
        step = (self.config.far - self.config.near) / (self.config.samples - 1)
        return rays.directions.norm(dim=-1, keepdim=True) * step / DENSITY_UNIT_METRES


def in_passes(mlp: Callable[..., tuple[Tensor, ...]], points: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
    """A CPU takes as many points at a time as fit its cache, and runs them again for the gradient to save 1 GB."""
    count = CPU_POINTS_PER_PASS // points[0, ..., 0].numel()
    if not points.is_cpu or len(points) <= count:
        return mlp(points, *others)
    passes = zip(*(values.split(count) for values in (points, *others)), strict=True)
    return tuple(map(torch.cat, zip(*(checkpoint(mlp, *part, use_reentrant=False) for part in passes), strict=True)))
