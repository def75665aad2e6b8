"""DINOv2-small, frozen. It runs on PyTorch's own layers, since importing `transformers` takes as long as a room."""

from functools import cache, lru_cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.ops.hub import hub_weights
from nerfdets_ns.ops.resnet import normalize
from nerfdets_ns.ops.threads import side_by_side

REPOSITORY = "facebook/dinov2-small"
PATCH, WIDTH, HEADS, EPSILON = 14, 384, 6, 1e-6
TAPPED_LAYERS = (4, 8, 12)
"""The first knows where edges lie, and the last what things are."""
FEATURE_WIDTH = WIDTH * len(TAPPED_LAYERS)
VIEWS_PER_PASS = {"cpu": 4, "cuda": 64}

Affine = tuple[Tensor, Tensor]
"""A weight and a bias."""


class _Block(NamedTuple):
    """The norms' gains and the layer scales are folded into the linear layers."""

    query_key_value: Affine
    attention_out: Affine
    hidden: Affine
    mlp_out: Affine


def patch_grid(width: int, height: int) -> tuple[int, int]:
    """Rows and columns. An image is stretched a little to fill whole patches."""
    return max(1, round(height / PATCH)), max(1, round(width / PATCH))


def patch_features(
    images: UInt8[Tensor, "view 3 height width"], *, bfloat16: bool = False
) -> Float[Tensor, "view row column channel"]:
    """In float16, which is what a cache keeps."""
    weights = _weights(images.device)
    blocks = _blocks(images.device, torch.bfloat16 if bfloat16 else torch.float32)
    rows, columns = patch_grid(images.shape[3], images.shape[2])
    places = _places(images.device, rows, columns)

    def one_pass(few: Tensor) -> Tensor:
        resized = F.interpolate(few / 255, (rows * PATCH, columns * PATCH), mode="bilinear")
        colors = normalize(resized.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        patches = F.conv2d(colors, *_pair(weights, "patch_embeddings.projection"), stride=PATCH).flatten(2).mT
        tokens, tapped = torch.cat([weights["cls_token"].expand(len(few), -1, -1), patches], dim=1) + places, []
        for number, block in enumerate(blocks, 1):
            _update(tokens, block)
            if number in TAPPED_LAYERS:
                tapped.append(F.layer_norm(tokens[:, 1:], (WIDTH,), *_pair(weights, "layernorm"), eps=EPSILON).half())
        return torch.cat(tapped, dim=-1)

    passes = images.split(VIEWS_PER_PASS.get(images.device.type, 4))
    features = side_by_side(one_pass, passes) if images.is_cpu else [one_pass(few) for few in passes]
    return torch.cat(features).unflatten(1, (rows, columns))


def _update(tokens: Float[Tensor, "view token width"], block: _Block) -> None:
    """In place. The tokens stay in float32, whatever the block's precision."""

    def from_normed(layer: Affine) -> Tensor:
        return F.linear(F.layer_norm(tokens, (WIDTH,), eps=EPSILON).to(layer[0].dtype), *layer)

    query, key, value = from_normed(block.query_key_value).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
    attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
    tokens += F.linear(attended, *block.attention_out)
    tokens += F.linear(F.gelu(from_normed(block.hidden)), *block.mlp_out)


@lru_cache(maxsize=4)
def _places(device: torch.device, rows: int, columns: int) -> Float[Tensor, "token width"]:
    places = _weights(device)["position_embeddings"][0]
    square = places[1:].T.unflatten(1, (round((len(places) - 1) ** 0.5), -1))
    return torch.cat([places[:1], F.interpolate(square[None], (rows, columns), mode="bicubic")[0].flatten(1).T])


@cache
def _blocks(device: torch.device, dtype: torch.dtype) -> list[_Block]:
    weights = _weights(device)

    def after_norm(layer: int, norm: str, *names: str) -> Affine:
        weight, bias = map(torch.cat, zip(*(_pair(weights, f"{layer}.{name}") for name in names), strict=True))
        gain, shift = _pair(weights, f"{layer}.{norm}")
        return (weight * gain).to(dtype), (bias + weight @ shift).to(dtype)

    def scaled(layer: int, name: str, scale: str) -> Affine:
        (weight, bias), gain = _pair(weights, f"{layer}.{name}"), weights[f"{layer}.{scale}.lambda1"]
        return (gain[:, None] * weight).to(dtype), (gain * bias).to(dtype)

    return [
        _Block(
            after_norm(layer, "norm1", *(f"attention.attention.{part}" for part in ("query", "key", "value"))),
            scaled(layer, "attention.output.dense", "layer_scale1"),
            after_norm(layer, "norm2", "mlp.fc1"),
            scaled(layer, "mlp.fc2", "layer_scale2"),
        )
        for layer in range(TAPPED_LAYERS[-1])
    ]


def _pair(weights: dict[str, Tensor], name: str) -> Affine:
    return weights[name + ".weight"], weights[name + ".bias"]


@cache
def _weights(device: torch.device) -> dict[str, Tensor]:
    return {
        name.removeprefix("embeddings.").removeprefix("encoder.layer."): tensor.to(device)
        for name, tensor in hub_weights(REPOSITORY).items()
    }
