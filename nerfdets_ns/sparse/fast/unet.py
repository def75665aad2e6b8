"""One U-Net for images and for volumes, with attention at the bottom. Tensors are channels-last."""

import re
from collections.abc import Sequence
from itertools import pairwise

import torch.nn.functional as F
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.ops.muon import Readout

HEAD_WIDTH = 32
GAIN, BRANCH_GAIN = 1.3, 0.2
SPREAD, PACKED = (
    {2: "n (x i) (y j) c", 3: "n (x i) (y j) (z k) c"},
    {2: "n x y (i j c)", 3: "n x y z (i j k c)"},
)


def packed(x: Float[Tensor, "batch *side channel"]) -> Float[Tensor, "batch *half_side more"]:
    """Half the side, with the cells of each block as channels."""
    return rearrange(x, f"{SPREAD[x.ndim - 2]} -> {PACKED[x.ndim - 2]}", **dict.fromkeys("ijk"[: x.ndim - 2], 2))


def spread(x: Float[Tensor, "batch *half_side more"]) -> Float[Tensor, "batch *side channel"]:
    return rearrange(x, f"{PACKED[x.ndim - 2]} -> {SPREAD[x.ndim - 2]}", **dict.fromkeys("ijk"[: x.ndim - 2], 2))


class ConvBlock(nn.Module):
    def __init__(self, axes: int, width: int) -> None:
        super().__init__()
        conv = nn.Conv2d if axes == 2 else nn.Conv3d
        self.first, self.second = conv(width, width, 3, padding=1), conv(width, width, 3, padding=1, bias=False)

    def forward(self, x: Float[Tensor, "batch *side channel"]) -> Float[Tensor, "batch *side channel"]:
        return x.add(self.second(self.first(x.movedim(-1, 1)).relu_()).movedim(1, -1), alpha=0.5)


class AttentionBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.parts, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Float[Tensor, "object token channel"]) -> Float[Tensor, "object token channel"]:
        parts = rearrange(self.parts(_normed(x)), "n t (part head c) -> part n head t c", part=3, c=HEAD_WIDTH)
        x = x + self.out(F.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2))
        return x + self.mlp(_normed(x))


class UNet(nn.Module):
    def __init__(self, axes: int, widths: Sequence[int], attention_blocks: int, place_width: int) -> None:
        super().__init__()
        self.down_blocks, self.up_blocks = (nn.ModuleList(ConvBlock(axes, w) for w in widths[:-1]) for _ in range(2))
        self.downs = nn.ModuleList(nn.Linear(2**axes * above, below) for above, below in pairwise(widths))
        self.ups = nn.ModuleList(nn.Linear(below, 2**axes * above) for above, below in pairwise(widths))
        self.place = nn.Linear(place_width, widths[-1])
        self.attention = nn.Sequential(*(AttentionBlock(widths[-1]) for _ in range(attention_blocks)))

    def forward(
        self, x: Float[Tensor, "batch *side channel"], places: Float[Tensor, "#batch *low_side code"], objects: int
    ) -> Float[Tensor, "batch *side channel"]:
        """Attention joins all that belongs to one object. `places` says where each cell of the lowest level lies."""
        skips = []
        for block, down in zip(self.down_blocks, self.downs, strict=True):
            skips.append(x := block(x))
            x = down(packed(x))
        x = _normed(self.attention((x + self.place(places)).view(objects, -1, x.shape[-1]))).view_as(x)
        for block, up in zip(reversed(self.up_blocks), reversed(self.ups), strict=True):
            x = block(skips.pop() + spread(up(x)))
        return x


def initialize(network: nn.Module) -> None:
    """Each layer keeps the size of its input, as there are few norms to restore it. Branches start weak."""
    if next(network.parameters()).is_meta:
        return  # Weights are about to be loaded, and drawing on that device would spend 2 s on imports.
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d) and not isinstance(layer, Readout):
            gain = BRANCH_GAIN if re.search(r"(second|out|mlp\.2|ups\.\d|place)$", name) else GAIN
            nn.init.normal_(layer.weight, std=gain / layer.weight[0].numel() ** 0.5)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def _normed(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])
