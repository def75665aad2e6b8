"""Layers over channels-last tensors. All norms are per position, so nothing depends on a room's size or batch."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, outputs))


def norm(x: Float[Tensor, "*batch channel"]) -> Float[Tensor, "*batch channel"]:
    return F.layer_norm(x, x.shape[-1:])


class ImageBlock(nn.Module):
    """A 3 x 3 convolution beside a light attention, which carries depth across a blank wall from its edges."""

    HEADS, HEAD_WIDTH = 2, 16

    def __init__(self, width: int) -> None:
        super().__init__()
        inner = width * 2 // 3
        self.conv = nn.Conv2d(width, inner, 3, padding=1)
        self.attention = nn.Linear(width, 3 * self.HEADS * self.HEAD_WIDTH)
        self.out = nn.Linear(inner + self.HEADS * self.HEAD_WIDTH, width)

    def forward(self, x: Float[Tensor, "view row column channel"]) -> Float[Tensor, "view row column channel"]:
        normed = norm(x)
        near = self.conv(normed.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).relu()
        parts = self.attention(normed).view(len(x), -1, 3, self.HEADS, self.HEAD_WIDTH).permute(2, 0, 3, 1, 4)
        far = F.scaled_dot_product_attention(*parts).transpose(1, 2).reshape(*x.shape[:3], -1)
        return x + self.out(torch.cat([near, far], dim=-1))
