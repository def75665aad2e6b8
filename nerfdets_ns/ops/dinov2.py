"""DINOv2-small, frozen. It runs on PyTorch's own layers, since importing `transformers` takes as long as a room."""

from functools import cache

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


def patch_grid(width: int, height: int) -> tuple[int, int]:
    """Rows and columns. An image is stretched a little to fill whole patches."""
    return max(1, round(height / PATCH)), max(1, round(width / PATCH))


def patch_features(
    images: UInt8[Tensor, "view 3 height width"], *, bfloat16: bool = False
) -> Float[Tensor, "view row column channel"]:
    """In float16, which is what a cache keeps."""
    weights = _weights(images.device)
    rows, columns = patch_grid(images.shape[3], images.shape[2])
    places = weights["position_embeddings"][0]
    square = places[1:].T.unflatten(1, (round((len(places) - 1) ** 0.5), -1))
    places = torch.cat([places[:1], F.interpolate(square[None], (rows, columns), mode="bicubic")[0].flatten(1).T])

    def one_pass(few: Tensor) -> Tensor:
        resized = F.interpolate(few / 255, (rows * PATCH, columns * PATCH), mode="bilinear")
        colors = normalize(resized.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        patches = F.conv2d(colors, *_pair(weights, "patch_embeddings.projection"), stride=PATCH).flatten(2).mT
        tokens, tapped = torch.cat([weights["cls_token"].expand(len(few), -1, -1), patches], dim=1) + places, []
        for layer in range(TAPPED_LAYERS[-1]):
            with torch.autocast(images.device.type, torch.bfloat16, enabled=bfloat16):
                tokens = _block(tokens, weights, f"{layer}.")
            if layer + 1 in TAPPED_LAYERS:
                tapped.append(_norm(tokens[:, 1:], weights, "layernorm").half())
        return torch.cat(tapped, dim=-1)

    passes = images.split(VIEWS_PER_PASS.get(images.device.type, 4))
    return torch.cat(side_by_side(one_pass, passes) if images.is_cpu else [one_pass(few) for few in passes]).unflatten(
        1, (rows, columns)
    )


def _block(tokens: Float[Tensor, "view token width"], weights: dict[str, Tensor], layer: str) -> Tensor:
    def linear(x: Tensor, name: str) -> Tensor:
        return F.linear(x, *_pair(weights, layer + name))

    normed = _norm(tokens, weights, layer + "norm1")
    query, key, value = (
        linear(normed, f"attention.attention.{part}").unflatten(-1, (HEADS, -1)).transpose(1, 2)
        for part in ("query", "key", "value")
    )
    attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
    tokens = tokens.addcmul(linear(attended, "attention.output.dense"), weights[layer + "layer_scale1.lambda1"])
    hidden = F.gelu(linear(_norm(tokens, weights, layer + "norm2"), "mlp.fc1"))
    return tokens.addcmul(linear(hidden, "mlp.fc2"), weights[layer + "layer_scale2.lambda1"])


def _norm(tokens: Tensor, weights: dict[str, Tensor], name: str) -> Tensor:
    return F.layer_norm(tokens, (WIDTH,), *_pair(weights, name), eps=EPSILON)


def _pair(weights: dict[str, Tensor], name: str) -> tuple[Tensor, Tensor]:
    return weights[name + ".weight"], weights[name + ".bias"]


@cache
def _weights(device: torch.device) -> dict[str, Tensor]:
    return {
        name.removeprefix("embeddings.").removeprefix("encoder.layer."): tensor.to(device)
        for name, tensor in hub_weights(REPOSITORY).items()
    }
