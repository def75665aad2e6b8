"""Along rays through a field: every sample, as pixelNeRF has it, or only those that can show."""

import math
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from nerfdets_ns.geometry.cameras import Rays
from nerfdets_ns.ops.rendering import compositing_weights
from nerfdets_ns.sparse.depths import Depths
from nerfdets_ns.sparse.hull import Hull

Field = Callable[[Float[Tensor, "point 3"], Float[Tensor, "point 3"]], Float[Tensor, "point 4"]]
"""From points and the directions that they are seen along to RGB and density."""

UNSEEN = 1 / 255
"""A share of a ray's light that is too small to show."""
MAX_OPTICAL_DEPTH = -math.log(UNSEEN)
TICKS_PER_BIN = 4
"""Fine depths are rounded to this many places in each coarse bin. The 32 of them then fall on about 5."""


class Marched(NamedTuple):
    color: Float[Tensor, "ray 3"]
    """RGB over black."""
    distance: Float[Tensor, " ray"]
    """The depth in equation 1 of the challenge report. It is not divided by the opacity, so an empty ray gives 0."""
    weights: Float[Tensor, "ray sample"]


def march(
    field: Field, rays: Rays, depths: Float[Tensor, "ray sample"], far: Float[Tensor, "ray 1"], hull: Hull | None
) -> Marched:
    """Every sample, or every one within the hull."""
    if hull is None:
        directions = rays.directions.repeat_interleave(depths.shape[1], dim=0)
        return _composited(field(rays.at(depths).flatten(0, 1), directions).view(*depths.shape, 4), depths, far)
    outputs = depths.new_zeros(*depths.shape, 4)
    _evaluate(field, rays, depths, hull.contains(rays.at(depths)), outputs)
    return _composited(outputs, depths, far)


def march_visible(field: Field, rays: Rays, depths: Depths, hull: Hull) -> Marched:
    """Close to pixelNeRF's fine pass, from a small share of its evaluations. It takes even depths, and no gradients.

    That pass takes in all the coarse depths, so the fine field's own values there can place the other samples.
    """
    coarse = depths.coarse()
    outputs = coarse.new_zeros(*coarse.shape, 4)
    _front_to_back(field, rays, coarse, depths.far, hull.contains(rays.at(coarse)), outputs)
    guide = _composited(outputs, coarse, depths.far)

    tick = depths.span / (coarse.shape[1] * TICKS_PER_BIN)
    ticks = ((depths.fine(guide.weights, guide.distance) - coarse[:, :1]) / tick).round().long()
    fine, known = coarse[:, :1] + tick * ticks, ticks % TICKS_PER_BIN == 0
    bins = (ticks // TICKS_PER_BIN).clamp(0, coarse.shape[1] - 1)
    outputs = outputs.gather(1, bins[..., None].expand(-1, -1, 4)) * known[..., None]
    # Of the samples on one tick, all but the last have no length. An empty ray gives no reason to look closer.
    wanted = ~known & (fine.diff(append=depths.far) > 0) & (guide.weights.sum(-1, keepdim=True) > UNSEEN)
    ray, sample = wanted.nonzero(as_tuple=True)
    wanted[ray, sample] = hull.contains(rays[ray].at(fine[ray, sample, None])[:, 0])
    _front_to_back(field, rays, fine, depths.far, wanted, outputs)
    return _composited(outputs, fine, depths.far)


def _front_to_back(
    field: Field, rays: Rays, depths: Tensor, far: Tensor, wanted: Bool[Tensor, "ray sample"], outputs: Tensor
) -> None:
    """`_evaluate`, a few samples of each ray at a time, until it is opaque."""
    steps = depths.diff(append=far)
    for at_once in count(3):
        thickness = outputs[..., 3] * steps
        wanted = wanted & (thickness.cumsum(-1) - thickness < MAX_OPTICAL_DEPTH)
        if not wanted.any():
            return
        now = wanted & (wanted.cumsum(-1, dtype=torch.int16) <= at_once)
        _evaluate(field, rays, depths, now, outputs)
        wanted &= ~now


def _evaluate(
    field: Field, rays: Rays, depths: Tensor, wanted: Bool[Tensor, "ray sample"], outputs: Float[Tensor, "ray sample 4"]
) -> None:
    ray, sample = wanted.nonzero(as_tuple=True)
    chosen = rays[ray]
    outputs[ray, sample] = field(chosen.at(depths[ray, sample, None])[:, 0], chosen.directions)


def _composited(outputs: Float[Tensor, "ray sample 4"], depths: Tensor, far: Tensor) -> Marched:
    weights = compositing_weights(-torch.expm1(-outputs[..., 3] * depths.diff(append=far)))
    return Marched((weights[..., None] * outputs[..., :3]).sum(1), (weights * depths).sum(-1), weights)
