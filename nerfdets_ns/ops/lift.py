"""Lifting: the features of a 3D point, pooled over the views that see it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from einops import einsum
from jaxtyping import Float, Int
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from nerfdets_ns.geometry.cameras import Cameras, in_view, project
from nerfdets_ns.ops.lookup import FeatureMaps, lookup, lookup_reference

# Point-view pairs tested at once. This bounds memory, whatever the number of views and points.
PAIRS_PER_CHUNK = 2**18
# Each chunk makes its own gradient of the whole maps, so training takes fewer and larger ones.
TRAINING_CHUNK_FACTOR = 2
# Above this many views x points x channels, the samples are looked up again for the gradient instead of being kept.
MAX_KEPT_VALUES = 2**26
# PyTorch brings it on Linux only.
HAS_TRITON = find_spec("triton") is not None


@dataclass(frozen=True)
class Weighted:
    """NeRF-DetS equation 1. The last `heads` channels are logits, each for an equal share of the others."""

    heads: int
    frequencies: Float[Tensor, " code"]
    phases: Float[Tensor, " code"]
    weight: Float[Tensor, "channel code"]
    bias: Float[Tensor, " channel"]

    def code(self, distance: Float[Tensor, "*batch"]) -> Float[Tensor, "*batch code"]:
        """Of a point's distance to the camera. Through `weight` and `bias`, it adds to every channel."""
        return self.phases.addcmul(distance[..., None], self.frequencies).sin()


Pooling = Literal["mean", "moments"] | Weighted
"""`moments` gives the means of all channels, then their variances."""


class Lifted(NamedTuple):
    features: Float[Tensor, "point channel"]
    """Zero for a point that no view sees."""
    view_count: Int[Tensor, " point"]


def lift(points: Float[Tensor, "point 3"], cameras: Cameras, maps: Sequence[FeatureMaps], pooling: Pooling) -> Lifted:
    """Samples `maps`, joins their channels and pools over views. It touches only the pairs that are visible."""
    # The kernel takes one set of maps at a time, and heads may not be shared between sets.
    suits_kernel = points.dtype == torch.float32 and (len(maps) == 1 or not isinstance(pooling, Weighted))
    form = lift_fused if points.is_cuda and HAS_TRITON and suits_kernel else lift_in_chunks
    return form(points, cameras, maps, pooling)


def lift_fused(
    points: Float[Tensor, "point 3"], cameras: Cameras, maps: Sequence[FeatureMaps], pooling: Pooling
) -> Lifted:
    """`lift` through the Triton kernels."""
    from nerfdets_ns.ops.lift_triton import moments, weighted_means

    if not isinstance(pooling, Weighted):
        means, variances, counts = zip(*(moments(points, cameras, one) for one in maps), strict=True)
        return Lifted(_joined(means if pooling == "mean" else means + variances, dim=-1), counts[0])
    # The distance's share of the values is linear in its code, so it is added once, from each head's mean code.
    # The logits' bias is the same in all views, and so changes no weight.
    values_from_code, logits_from_code = _split_heads(pooling.weight.T, pooling.heads)
    means, codes, count = weighted_means(
        points, cameras, maps[0], pooling.frequencies, pooling.phases, logits_from_code.T
    )
    added = einsum(codes, values_from_code, "point head code, code head channel -> point head channel")
    return Lifted((means + added).flatten(1) + (count[:, None] > 0) * pooling.bias[: -pooling.heads], count)


def lift_in_chunks(
    points: Float[Tensor, "point 3"], cameras: Cameras, maps: Sequence[FeatureMaps], pooling: Pooling
) -> Lifted:
    """`lift` in plain torch, on any device."""
    maps = [replace(one, values=one.values.to(points.dtype)) for one in maps]
    pairs, lift_chunk = PAIRS_PER_CHUNK, _lift_visible
    if torch.is_grad_enabled():
        pairs *= TRAINING_CHUNK_FACTOR
        if len(cameras) * len(points) * sum(one.values.shape[-1] for one in maps) > MAX_KEPT_VALUES:
            lift_chunk = partial(checkpoint, _lift_visible, use_reentrant=False)
    chunks = points.split(max(1, pairs // len(cameras)))
    features, counts = zip(*(lift_chunk(chunk, cameras, maps, pooling) for chunk in chunks), strict=True)
    return Lifted(_joined(features, dim=0), _joined(counts, dim=0))


def lift_reference(
    points: Float[Tensor, "point 3"], cameras: Cameras, maps: Sequence[FeatureMaps], pooling: Pooling
) -> Lifted:
    """`lift` as the papers write it, through one views x points x channels tensor."""
    pixels, depth = project(points, cameras)
    visible = in_view(pixels, depth, cameras)
    samples = torch.cat([lookup_reference(one, pixels) for one in maps], dim=-1)
    seen, count = visible[..., None], visible.sum(0)
    if isinstance(pooling, Weighted):
        code = pooling.code((points - cameras.positions[:, None]).norm(dim=-1))
        samples = samples + F.linear(code, pooling.weight, pooling.bias)
        values, logits = _split_heads(samples, pooling.heads)
        weights = logits.masked_fill(~seen, torch.finfo(logits.dtype).min).softmax(dim=0) * seen
        fused = einsum(weights, values, "view point head, view point head channel -> point head channel")
        return Lifted(fused.flatten(1), count)
    divisor = count.clamp(min=1)[:, None]
    mean = (samples * seen).sum(0) / divisor
    if pooling == "mean":
        return Lifted(mean, count)
    return Lifted(torch.cat([mean, ((samples - mean).square() * seen).sum(0) / divisor], dim=-1), count)


def _lift_visible(
    points: Float[Tensor, "point 3"], cameras: Cameras, maps: Sequence[FeatureMaps], pooling: Pooling
) -> Lifted:
    all_pixels, depth = project(points, cameras)
    view, point = in_view(all_pixels, depth, cameras).nonzero(as_tuple=True)
    pixels = all_pixels[view, point]
    samples = _joined([lookup(one, view, pixels) for one in maps], dim=-1)
    count = point.bincount(minlength=len(points))

    total = partial(summed, group=point, groups=len(points))

    if isinstance(pooling, Weighted):
        distance = (points.index_select(0, point) - cameras.positions[view]).norm(dim=-1)
        samples.add_(pooling.bias).addmm_(pooling.code(distance), pooling.weight.T)
        values, logits = _split_heads(samples, pooling.heads)
        highest = logits.new_zeros(len(points), pooling.heads).scatter_reduce_(
            0, point[:, None].expand_as(logits), logits.detach(), "amax", include_self=False
        )
        weights = (logits - highest.index_select(0, point)).exp()
        weights = weights / total(weights).index_select(0, point)
        return Lifted(total((weights[..., None] * values).flatten(1)), count)
    divisor = count.clamp(min=1)[:, None]
    mean = total(samples) / divisor
    if pooling == "mean":
        return Lifted(mean, count)
    return Lifted(torch.cat([mean, total(samples.square()) / divisor - mean.square()], dim=-1), count)


def summed(values: Float[Tensor, "item channel"], group: Int[Tensor, " item"], groups: int) -> Tensor:
    return values.new_zeros(groups, values.shape[1]).index_add_(0, group, values)


def _split_heads(
    samples: Float[Tensor, "*batch all"], heads: int
) -> tuple[Float[Tensor, "*batch head channel"], Float[Tensor, "*batch head"]]:
    width = samples.shape[-1] - heads
    values, logits = samples.split([width, heads], dim=-1)
    return values.unflatten(-1, (heads, width // heads)), logits


def _joined(parts: Sequence[Tensor], dim: int) -> Tensor:
    """`torch.cat`, which would copy a lone part."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim=dim)
