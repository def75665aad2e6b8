"""Where along its ray each of pixelNeRF's samples lies."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.geometry.cameras import Rays
from nerfdets_ns.geometry.studio import CAMERA_DISTANCE
from nerfdets_ns.ops.rendering import importance_places
from nerfdets_ns.sparse.config import SparseConfig
from nerfdets_ns.sparse.hull import Hull

NEAR, SPAN = 2.0, 4.0
"""From OmniObject3D's cameras, samples run from 2 to 6."""
DEPTH_SPREAD = 0.01
HULL_PROBES = 128


@dataclass(frozen=True)
class Depths:
    """Distances along unit rays, from the draws that place them."""

    near: Float[Tensor, "ray 1"]
    in_coarse_bin: Float[Tensor, "#ray coarse"]
    quantiles: Float[Tensor, "#ray importance"]
    in_chosen_bin: Float[Tensor, "ray importance"] | None
    normals: Float[Tensor, "#ray guided"]
    span: Float[Tensor, "ray 1"] | float = SPAN

    @staticmethod
    def along(rays: Rays, config: SparseConfig, generator: torch.Generator | None = None) -> "Depths":
        """Random with a generator, and otherwise at even quantiles. The range follows the camera's distance."""
        near = (rays.origins.norm(dim=-1, keepdim=True) - CAMERA_DISTANCE + NEAR).clamp(min=0.05)
        counts = (config.coarse_samples, config.importance_samples, config.importance_samples)
        if generator is not None:
            source = {"generator": generator, "device": generator.device}
            coarse, quantiles, within = (torch.rand(len(rays), n, **source).to(near) for n in counts)
            normals = torch.randn(len(rays), config.depth_samples, **source).to(near)
            return Depths(near, coarse, quantiles, within, normals)
        quantiles, guided = ((torch.arange(n).to(near)[None] + 0.5) / n for n in (counts[1], config.depth_samples))
        return Depths(near, near.new_full((1, counts[0]), 0.5), quantiles, None, torch.special.ndtri(guided))

    def within(self, hull: Hull, rays: Rays) -> "Depths":
        """The same draws, from where each ray first enters the hull to where it last leaves it."""
        step = self.span / HULL_PROBES
        probes = self.near + step * torch.arange(HULL_PROBES, device=self.near.device)
        inside = hull.contains(rays.at(probes))
        near = probes.where(inside, self.far).amin(-1, keepdim=True)
        far = probes.where(inside, self.near).amax(-1, keepdim=True).maximum(near)
        return replace(self, near=near - step, span=far - near + 2 * step)

    @property
    def far(self) -> Float[Tensor, "ray 1"]:
        return self.near + self.span

    def coarse(self) -> Float[Tensor, "ray coarse"]:
        bins = self.in_coarse_bin.shape[1]
        return self.near + self.span * (torch.arange(bins, device=self.near.device) + self.in_coarse_bin) / bins

    def fine(self, weights: Float[Tensor, "ray coarse"], distance: Float[Tensor, " ray"]) -> Float[Tensor, "ray fine"]:
        """The coarse depths, more where their weights are high, and more around the coarse network's depth."""
        places = importance_places(weights, self.quantiles.expand(len(weights), -1), self.in_chosen_bin)
        guided = (distance[:, None] + DEPTH_SPREAD * self.normals).clamp(self.near, self.far)
        return torch.cat([self.coarse(), self.near + self.span * places, guided], dim=-1).sort(dim=-1).values
