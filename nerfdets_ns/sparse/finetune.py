"""Test-time fine-tuning: a fresh copy of the network, fitted to one object's input views and nothing else."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.geometry.cameras import Rays, image_rays
from nerfdets_ns.ops.graphs import replayed
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.config import FineTuning
from nerfdets_ns.sparse.depths import Depths
from nerfdets_ns.sparse.hull import Hull
from nerfdets_ns.sparse.marching import Marched, march
from nerfdets_ns.sparse.network import Encoded, Pass, PixelNeRF


def fine_tuned(
    network: PixelNeRF, inputs: Views, settings: FineTuning, watch: Callable[[Iterator], Iterable] = iter
) -> PixelNeRF:
    """`network` itself stays as it is. `watch` can wrap the steps in a progress bar."""
    if settings.steps == 0:
        return network
    # BatchNorm keeps its statistics, which three images would spoil.
    tuned, inputs = copy.deepcopy(network).eval(), inputs.to(network.device)
    tuned.requires_grad_(settings.mode != "frozen-renderer").backbone.requires_grad_(settings.mode != "frozen-encoder")
    frozen = tuned.encode(inputs, fold=False) if settings.mode == "frozen-encoder" else None
    rays, colors = _pixels(tuned, inputs)
    as_graph = tuned.device.type == "cuda" and frozen is not None and tuned.config.skip_empty
    weights = [weight for weight in tuned.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(weights, settings.learning_rate, fused=True, capturable=as_graph)
    generator = torch.Generator(tuned.device).manual_seed(0)

    @torch.enable_grad()
    def step() -> None:
        chosen = torch.randint(len(rays), (settings.rays,), generator=generator, device=tuned.device)
        passes = _render(tuned, rays[chosen], frozen or tuned.encode(inputs, fold=False), settings, generator)
        optimizer.zero_grad()
        torch.stack([F.mse_loss(rendering.color, colors[chosen]) for rendering in passes]).sum().backward()
        norm = torch.nn.utils.get_total_norm([weight.grad for weight in weights if weight.grad is not None])
        # As for a gradient scaler: the fused optimiser then skips the step, and the host need not ask.
        optimizer.found_inf = (~norm.isfinite()).float()  # pyright: ignore[reportAttributeAccessIssue]
        optimizer.step()

    for _ in watch(replayed(step, settings.steps, generator) if as_graph else (step() for _ in range(settings.steps))):
        pass
    optimizer.zero_grad()
    return tuned


def _pixels(network: PixelNeRF, inputs: Views) -> tuple[Rays, Float[Tensor, "ray 3"]]:
    """The unit rays to draw from, and their colours. With skipping on, one that misses the hull has no gradient."""
    silhouettes = Hull.of(inputs).silhouettes.flatten()
    eligible = silhouettes | (not (network.config.skip_empty and silhouettes.any()))
    rays, _ = image_rays(network.as_trained(inputs.cameras))[eligible].normalized()
    return rays, inputs.images.permute(0, 2, 3, 1).flatten(0, 2)[eligible] / 255


def _render(
    network: PixelNeRF, rays: Rays, encoded: Encoded, settings: FineTuning, generator: torch.Generator
) -> tuple[Marched, Marched]:
    """With skipping on, each ray spreads the same few samples over its part of the hull, so that shapes are fixed."""
    if not network.config.skip_empty:
        return network.render(rays, encoded, Depths.along(rays, network.config, generator))
    few = replace(
        network.config,
        coarse_samples=settings.coarse_samples,
        importance_samples=settings.surface_samples,
        depth_samples=settings.surface_samples,
    )
    depths = Depths.along(rays, few, generator).within(encoded.hull, rays)

    def marched(name: Pass, places: Float[Tensor, "ray sample"]) -> Marched:
        def field(points: Tensor, directions: Tensor) -> Tensor:
            return network.query(name, points, directions, encoded) * encoded.hull.contains(points)[:, None]

        return march(field, rays, places, depths.far, hull=None)

    coarse = marched("coarse", depths.coarse())
    return coarse, marched("fine", depths.fine(coarse.weights, coarse.distance.detach()))
