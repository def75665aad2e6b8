"""sparse-pixelnerf-fast: pixelNeRF's pipeline with a light field."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.data.object_batches import ObjectBatch, ObjectTargets
from nerfdets_ns.geometry.cameras import Cameras, Rays
from nerfdets_ns.ops.rendering import importance_places
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.fast.config import LightFieldConfig
from nerfdets_ns.sparse.fast.encoder import Encoder, Features
from nerfdets_ns.sparse.fast.grid_field import March, stopping, widened
from nerfdets_ns.sparse.fast.photos import Photos
from nerfdets_ns.sparse.fast.shader import OCTAVES, Shader
from nerfdets_ns.sparse.fast.unet import initialize
from nerfdets_ns.sparse.hull import Hull
from nerfdets_ns.sparse.interface import Rendering

MIN_OPACITY = 0.004
"""A ray that the grid stops less than this is black."""
SHADED_SHARE = 3 / 8
"""Of a training step's rays, which are mostly background. The grid learns from all."""
ALPHA_WEIGHT, GRID_WEIGHT = 0.2, 0.1
POINTS_PER_PASS = {"cpu": 2**13, "cuda": 2**21}


@dataclass(frozen=True)
class Encoded:
    cameras: Cameras
    hull: Hull
    features: Features


class Shaded(NamedTuple):
    color: Float[Tensor, "object ray 3"]
    weights: Float[Tensor, "object ray sample"]
    distances: Float[Tensor, "object ray sample"]


class LightField(nn.Module):
    """A `SparseNetwork`. A U-Net over a volume finds the shape, and the photos themselves colour it."""

    surface_density, smoothing_length = 8.0, 0.11

    def __init__(self, config: LightFieldConfig) -> None:
        super().__init__()
        self.config, self.use_bfloat16 = config, False
        self.encoder, self.shader = Encoder(config), Shader()
        initialize(self)

    @property
    def device(self) -> torch.device:
        return self.shader.open_octaves.device

    @property
    def affordable_side(self) -> int:
        return 200 if self.device.type == "cpu" else 400

    @property
    def rays_per_pass(self) -> int:
        return POINTS_PER_PASS.get(self.device.type, 2**13) // 4

    def as_trained(self, cameras: Cameras, enlargement: float = 1.0) -> Cameras:
        return cameras

    def encode(self, views: Views) -> Encoded:
        views = views.to(self.device)
        return Encoded(views.cameras, Hull.of(views), self.features([views]))

    def features(self, inputs: Sequence[Views]) -> Features:
        """Of objects whose views agree in number and size."""
        poses, intrinsics, images, alpha = (
            torch.cat(parts)
            for parts in zip(
                *((v.cameras.world_from_camera, v.cameras.intrinsics, v.images, v.alpha) for v in inputs), strict=True
            )
        )
        views = Views(
            Cameras(poses, intrinsics, inputs[0].cameras.width, inputs[0].cameras.height), images, alpha=alpha
        )
        return self.encoder(Photos.of(views, len(inputs), self.config.encoder_side), self.use_bfloat16)

    def trace(self, rays: Rays, encoded: Encoded) -> Rendering:
        origins, directions = rays.origins[None], rays.directions[None]
        march = encoded.features.grid.march(origins, directions, self.config.coarse_samples)
        (wanted,) = (march.weights[0].sum(-1) >= MIN_OPACITY * self.config.skip_empty).nonzero(as_tuple=True)
        color, distance, opacity = torch.zeros_like(rays.origins), *rays.origins.new_zeros(2, len(rays))
        for chunk in wanted.split(self._points_per_pass // self.config.fine_samples) if len(wanted) else ():
            part = March(*(tensor[:, chunk] for tensor in march))
            shaded = self.shade(encoded.features, origins[:, chunk], directions[:, chunk], part)
            color[chunk], opacity[chunk] = shaded.color[0].clamp(0, 1), shaded.weights[0].sum(-1)
            distance[chunk] = (shaded.weights * shaded.distances)[0].sum(-1)
        return Rendering(color, distance, opacity)

    def density(self, points: Float[Tensor, "point 3"], encoded: Encoded) -> Float[Tensor, " point"]:
        return self._query(points, points, encoded)[0]

    def colors(
        self, points: Float[Tensor, "point 3"], directions: Float[Tensor, "point 3"], encoded: Encoded
    ) -> Float[Tensor, "point 3"]:
        return self._query(points, directions, encoded)[1].clamp(0, 1)

    def shade(
        self,
        features: Features,
        origins: Float[Tensor, "object ray 3"],
        directions: Float[Tensor, "object ray 3"],
        march: March,
        jitter: Float[Tensor, "object ray 1"] | float = 0.0,
    ) -> Shaded:
        """A few intervals, which share equally the light that the grid stops."""
        count, (objects, rays, steps) = self.config.fine_samples, march.weights.shape
        quantiles = (torch.arange(count + 1, device=self.device) + 0.3 + jitter / 2) / (count + 0.6)
        places = importance_places(
            widened(march.weights.detach()).flatten(0, 1), quantiles.expand(objects, rays, -1).flatten(0, 1), None
        )
        edges = march.start + march.step * steps * places.view(objects, rays, -1)
        distances = (edges[..., 1:] + edges[..., :-1]) / 2
        points = origins[:, :, None] + distances[..., None] * directions[:, :, None]
        along = directions[:, :, None].expand_as(points)
        density, colors = self.shader(features, points.flatten(1, 2), along.flatten(1, 2), self.use_bfloat16)
        weights = stopping(density.view_as(distances) * edges.diff())
        return Shaded((weights[..., None] * colors.view_as(points)).sum(2), weights, distances)

    def forward(self, batch: ObjectBatch) -> dict[str, Tensor]:
        if batch.progress is not None:
            share = min(1.0, batch.progress / self.config.annealing) if self.config.annealing > 0 else 1.0
            self.shader.open_octaves.clamp_(min=OCTAVES * share)
        alike: dict[torch.Size, list[int]] = {}
        for index, views in enumerate(batch.inputs):
            alike.setdefault(views.images.shape, []).append(index)
        losses = {}
        for group in alike.values():
            features = self.features([batch.inputs[index] for index in group])
            own = self.losses(features, [batch.targets[index] for index in group], [batch.seed + n for n in group])
            losses |= {name: losses.get(name, 0) + loss.sum() / len(batch.inputs) for name, loss in own.items()}
        return losses

    def losses(
        self, features: Features, targets: Sequence[ObjectTargets], seeds: Sequence[int]
    ) -> dict[str, Float[Tensor, " object"]]:
        """Errors are root mean squares for each object, so that one with busy print does not drown the others."""
        origins, directions, color, alpha, depth, known = (
            torch.stack(parts)
            for parts in zip(
                *((t.rays.origins, t.rays.directions, t.color, t.alpha, t.depth, t.depth_known) for t in targets),
                strict=True,
            )
        )
        distance, directions = depth * directions.norm(dim=-1), F.normalize(directions, dim=-1)
        solid = known & (depth > 0) & (self.config.depth_weight > 0)
        generators = [torch.Generator(self.device).manual_seed(seed) for seed in seeds]
        draws = [torch.rand(3, alpha.shape[1], 1, generator=one, device=self.device) for one in generators]
        jitter, fine_jitter, luck = torch.stack(draws, dim=1) - 0.5
        march = features.grid.march(origins, directions, self.config.coarse_samples, jitter)

        opacity = march.weights.detach().sum(-1)
        rank = luck[..., 0] + (alpha > 0).maximum(opacity > 0.02) + (opacity > MIN_OPACITY).maximum(alpha > 0)
        chosen = rank.topk(max(1, int(SHADED_SHARE * alpha.shape[1])), sorted=False).indices

        def shaded_rays(values: Tensor) -> Tensor:
            return values[torch.arange(len(values), device=self.device)[:, None], chosen]

        part = March(*map(shaded_rays, march))
        shaded = self.shade(features, shaded_rays(origins), shaded_rays(directions), part, shaded_rays(fine_jitter))
        misses = (shaded.weights * (shaded.distances - shaded_rays(distance)[..., None]).abs()).sum(-1)
        return {
            "color": _root_mean_square((shaded.color - shaded_rays(color)).flatten(1)),
            "alpha": ALPHA_WEIGHT * _root_mean_square(shaded.weights.sum(-1) - shaded_rays(alpha)),
            "depth": self.config.depth_weight * (misses * shaded_rays(solid)).mean(1),
            "grid": GRID_WEIGHT * _surprise(march, alpha, distance, solid).mean(1),
        }

    @property
    def _points_per_pass(self) -> int:
        return POINTS_PER_PASS.get(self.device.type, 2**13)

    def _query(self, points: Tensor, directions: Tensor, encoded: Encoded) -> list[Tensor]:
        parts = zip(*(tensor[None].split(self._points_per_pass, dim=1) for tensor in (points, directions)), strict=True)
        outputs = [self.shader(encoded.features, *part, self.use_bfloat16) for part in parts]
        return [torch.cat(output, dim=1)[0] for output in zip(*outputs, strict=True)]


def _root_mean_square(errors: Float[Tensor, "object error"]) -> Float[Tensor, " object"]:
    return (errors.square().mean(1) + 1e-4).sqrt()


def _surprise(march: March, alpha: Tensor, distance: Tensor, solid: Tensor) -> Float[Tensor, "object ray"]:
    """The negative log-likelihood that a ray ends at its first sample past the true depth or, without one, at all."""
    first_past = ((distance[..., None] - march.start) / march.step.clamp(min=1e-6) + 0.5).long()
    ends_there = march.weights.gather(-1, first_past.clamp(0, march.weights.shape[-1] - 1))[..., 0]
    opacity = march.weights.sum(-1).clamp(max=1)
    ends = ends_there.where(solid, opacity)
    return -alpha * (ends + 1e-4).log() - (1 - alpha) * (1 - opacity + 1e-4).log()
