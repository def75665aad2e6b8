"""Lifting: the features of a 3D point, pooled over the views that see it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from einops import einsum
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from nerfdets_ns.geometry.cameras import Cameras, in_view, project
from nerfdets_ns.ops.fused import takes_fused_kernels
from nerfdets_ns.ops.lookup import FeatureMaps, lookup, lookup_reference

# Point-view pairs tested at once. This bounds memory, whatever the number of views and points.
PAIRS_PER_CHUNK = 2**18
# Each chunk makes its own gradient of the whole maps, so training takes fewer and larger ones.
TRAINING_CHUNK_FACTOR = 4
# Above this many views x points x channels, the samples are looked up again for the gradient instead of being kept.
MAX_KEPT_VALUES = 2**26
# PyTorch brings it on Linux only.
HAS_TRITON = find_spec("triton") is not None


@dataclass(frozen=True)
class Weighted:
    """NeRF-DetS equation 1, with its linear layer over a sample's features and the code of its distance.

    The layer's last `heads` channels are logits, each for an equal share of the others.
    """

    heads: int
    frequencies: Float[Tensor, " code"]
    phases: Float[Tensor, " code"]
    weight: Float[Tensor, "channel code"]
    bias: Float[Tensor, " channel"]
    feature_weight: Float[Tensor, "channel feature"]

    def code(self, distance: Float[Tensor, "*batch"]) -> Float[Tensor, "*batch code"]:
        """Of a point's distance to the camera: the paper's Encoder(z) = sin(A x Linear(z))."""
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
    form = lift_fused if takes_fused_kernels(points) and HAS_TRITON and suits_kernel else lift_in_chunks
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
    (one,) = maps
    mapped = replace(one, values=F.linear(one.values, pooling.feature_weight.to(one.values.dtype)))
    means, codes, count = weighted_means(
        points, cameras, mapped, pooling.frequencies, pooling.phases, logits_from_code.T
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
        samples = F.linear(samples, pooling.feature_weight) + F.linear(code, pooling.weight, pooling.bias)
        values, logits = _split_heads(samples, pooling.heads)
        fused = einsum(
            _shares(logits, visible), values, "view point head, view point head channel -> point head channel"
        )
        return Lifted(fused.flatten(1), count)
    divisor = count.clamp(min=1)[:, None]
    mean = (samples * seen).sum(0) / divisor
    if pooling == "mean":
        return Lifted(mean, count)
    return Lifted(torch.cat([mean, ((samples - mean).square() * seen).sum(0) / divisor], dim=-1), count)


def view_weights(
    points: Float[Tensor, "point 3"], cameras: Cameras, maps: FeatureMaps, pooling: Pooling
) -> Float[Tensor, "view point"]:
    """Each view's share in what `lift` gives a point, as a mean over the heads."""
    pixels, depth = project(points, cameras)
    logits = torch.zeros_like(depth)[..., None]
    if isinstance(pooling, Weighted):
        rows, code = slice(-pooling.heads, None), pooling.code((points - cameras.positions[:, None]).norm(dim=-1))
        maps = replace(maps, values=F.linear(maps.values, pooling.feature_weight[rows].to(maps.values)).to(points))
        logits = lookup_reference(maps, pixels) + F.linear(code, pooling.weight[rows])
    return _shares(logits, in_view(pixels, depth, cameras)).mean(-1)


def _shares(
    logits: Float[Tensor, "view point head"], visible: Bool[Tensor, "view point"]
) -> Float[Tensor, "view point head"]:
    """The softmax of NeRF-DetS equation 1, over the views that see each point."""
    return logits.masked_fill(~visible[..., None], torch.finfo(logits.dtype).min).softmax(dim=0) * visible[..., None]


def _lift_visible(
    points: Float[Tensor, "point 3"], cameras: Cameras, maps: Sequence[FeatureMaps], pooling: Pooling
) -> Lifted:
    all_pixels, depth = project(points, cameras)
    point, view = in_view(all_pixels, depth, cameras).T.nonzero(as_tuple=True)
    pixels, count = all_pixels[view, point], point.bincount(minlength=len(points))
    samples = _joined([lookup(one, view, pixels) for one in maps], dim=-1)
    if isinstance(pooling, Weighted):
        distance = (points.index_select(0, point) - cameras.positions[view]).norm(dim=-1)
        return Lifted(_fused(samples, pooling.code(distance), point, count, pooling), count)
    total, divisor = partial(summed, group=point, groups=len(points)), count.clamp(min=1)[:, None]
    mean = total(samples) / divisor
    if pooling == "mean":
        return Lifted(mean, count)
    return Lifted(torch.cat([mean, total(samples.square()) / divisor - mean.square()], dim=-1), count)


def _fused(
    samples: Float[Tensor, "pair feature"],
    code: Float[Tensor, "pair code"],
    point: Int[Tensor, " pair"],
    count: Int[Tensor, " point"],
    pooling: Weighted,
) -> Float[Tensor, "point channel"]:
    """NeRF-DetS equation 1, for pairs in the order of their points.

    A head takes its mean first, so its values cost one product a point.
    """
    heads, inputs = pooling.heads, torch.cat([samples, code], dim=-1)
    to_values, to_logits = _split_heads(torch.cat([pooling.feature_weight, pooling.weight], dim=-1).T, heads)
    logits = inputs @ to_logits
    highest = logits.new_zeros(len(count), heads).scatter_reduce_(
        0, point[:, None].expand_as(logits), logits.detach(), "amax", include_self=False
    )
    weights = (logits - highest.index_select(0, point)).exp()
    weights = weights / summed(weights, point, len(count)).index_select(0, point)
    pairs, counts = torch.arange(len(point), device=point.device).repeat(heads), count.repeat(heads)
    means = F.embedding_bag(
        pairs, inputs, counts.cumsum(0) - counts, mode="sum", per_sample_weights=weights.T.flatten()
    )
    values = einsum(means.unflatten(0, (heads, -1)), to_values, "head point c, c head out -> point head out")
    return values.flatten(1) + (count[:, None] > 0) * pooling.bias[:-heads]


def summed(
    values: Float[Tensor, "item channel"], group: Int[Tensor, " item"], groups: int
) -> Float[Tensor, "group channel"]:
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
