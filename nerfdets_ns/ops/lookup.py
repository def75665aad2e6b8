"""Sampling feature maps at pixel positions."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor


@dataclass(frozen=True)
class FeatureMaps:
    """One map a view. Pixel position p lies at scale * p + shift on it, where the first cell's centre is 0.5."""

    values: Float[Tensor, "view height width channel"]
    scale: tuple[float, float] = (1.0, 1.0)
    shift: tuple[float, float] = (0.0, 0.0)
    nearest: bool = False
    """Take the nearest cell instead of interpolating. Beyond the border, both repeat the border."""

    def positions(self, pixels: Float[Tensor, "*batch 2"]) -> Float[Tensor, "*batch 2"]:
        # Plain numbers need no copy to the device, which a CUDA graph could not hold.
        return torch.stack([pixels[..., axis] * self.scale[axis] + self.shift[axis] for axis in (0, 1)], dim=-1)


def lookup(
    maps: FeatureMaps, views: Int[Tensor, " pair"], pixels: Float[Tensor, "pair 2"]
) -> Float[Tensor, "pair channel"]:
    """The features at each pixel position, in the view that goes with it."""
    _, height, width, _ = maps.values.shape
    table = maps.values.flatten(0, 2)
    x, y = (maps.positions(pixels) - 0.5).unbind(-1)
    x, y = x.clamp(0, width - 1), y.clamp(0, height - 1)
    if maps.nearest:
        return table.index_select(0, (views * height + y.round().long()) * width + x.round().long())
    left, top = x.long(), y.long()
    to_right, to_below = (left < width - 1).long(), (top < height - 1) * width
    first = (views * height + top) * width + left
    cells = torch.stack([first, first + to_right, first + to_below, first + to_right + to_below], dim=-1)
    x, y = x - left, y - top
    weights = torch.stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y], dim=-1)
    # A bag sums the four cells as it reads them, and passes gradients to the weights, so to the positions.
    return F.embedding_bag(cells, table, per_sample_weights=weights, mode="sum")


def lookup_reference(maps: FeatureMaps, pixels: Float[Tensor, "view point 2"]) -> Float[Tensor, "view point channel"]:
    """`lookup` for every point in every view."""
    _, height, width, _ = maps.values.shape
    grid = 2 * maps.positions(pixels) / pixels.new_tensor([width, height]) - 1
    mode = "nearest" if maps.nearest else "bilinear"
    samples = F.grid_sample(maps.values.permute(0, 3, 1, 2), grid[:, None], mode, "border", align_corners=False)
    return samples[:, :, 0].mT
