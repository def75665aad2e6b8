"""From the backbone's stages to one feature map a view."""

from collections.abc import Sequence

import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.ops.conv import conv2d

STRIDE = 4


class FeaturePyramid(nn.Module):
    """A feature pyramid network, of which only the finest level is needed."""

    def __init__(self, stage_widths: Sequence[int], width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(nn.Conv2d(stage_width, width, 1) for stage_width in stage_widths)
        self.output = nn.Conv2d(width, width, 3, padding=1)
        xavier_init(self)

    def forward(self, stages: Sequence[Tensor]) -> Float[Tensor, "view channel height width"]:
        merged, *finer = reversed([lateral(stage) for lateral, stage in zip(self.laterals, stages, strict=True)])
        for level in finer:
            merged = level.add_(F.interpolate(merged, size=level.shape[-2:], mode="nearest"))
        return conv2d(merged, self.output.weight, self.output.bias)


def xavier_init(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
