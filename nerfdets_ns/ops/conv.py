"""Convolutions that keep the size, each by the way that is fastest for its shape."""

import torch
import torch.nn.functional as F
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.ops.winograd import tiles_along, winograd

# On a CPU, PyTorch gives a lone volume to oneDNN only if channels * x * y exceeds this. Its own kernel is up to
# five times slower.
ONEDNN_THRESHOLD = 20480
# Below these, Winograd's transforms of the kernel and of the pixels cost more than they save.
MIN_WINOGRAD_TILES, MIN_WINOGRAD_WIDTH = 24, 40


def conv2d(
    images: Float[Tensor, "view channel height width"],
    weight: Float[Tensor, "out channel k k"],
    bias: Float[Tensor, " out"] | None,
    stride: int = 1,
) -> Float[Tensor, "view out new_height new_width"]:
    """`F.conv2d`, padded to keep the size."""
    if images.is_cpu and weight.shape[-1] == 1 < stride:  # The gradient of a strided convolution is slow there.
        return F.conv2d(images[..., ::stride, ::stride].contiguous(memory_format=torch.channels_last), weight, bias)
    slices = images.permute(0, 2, 3, 1)
    if not suits_winograd(slices, weight, stride):
        return F.conv2d(images, weight, bias, stride, weight.shape[-1] // 2)
    convolved = winograd(slices, weight.movedim(1, -1).flatten(1, 2))
    return (convolved if bias is None else convolved.add_(bias)).permute(0, 3, 1, 2)


def conv3d(
    volume: Float[Tensor, "1 channel x y z"], weight: Float[Tensor, "out channel k k k"], stride: int = 1
) -> Float[Tensor, "1 out new_x new_y new_z"]:
    """`F.conv3d`, padded to keep the size."""
    _, channels, x, y, _ = volume.shape
    kernel, slices = weight.shape[-1], _as_slices(volume)
    if suits_winograd(slices, weight, stride):
        return winograd(slices, weight.permute(2, 0, 3, 4, 1).flatten(2, 3))[None].permute(0, 4, 1, 2, 3)
    if volume.is_cpu and len(weight) > 2 * slices[::stride, ::stride, ::stride, 0].numel():
        # oneDNN would spend longer on reordering so large a kernel than this does on copying the volume.
        windows = F.pad(slices, [0, 0] + [kernel // 2] * 6)
        for axis in range(3):
            windows = windows.unfold(axis, kernel, stride)
        return F.linear(windows.flatten(3), weight.flatten(1))[None].movedim(-1, 1)
    if not volume.is_cpu or channels * x * y > ONEDNN_THRESHOLD:
        return F.conv3d(volume, weight, stride=stride, padding=kernel // 2)
    # The same sum as a 2D convolution over a batch of x slices, each joined with its neighbours.
    slices = F.pad(slices, (0, 0, 0, 0, 0, 0, kernel // 2, kernel // 2))
    joined = torch.cat([slices[start : start + x : stride] for start in range(kernel)], dim=-1).permute(0, 3, 1, 2)
    flat_weight = weight.transpose(1, 2).flatten(1, 2)
    return F.conv2d(joined, flat_weight, stride=stride, padding=kernel // 2).transpose(0, 1)[None]


def suits_winograd(slices: Float[Tensor, "slice height width channel"], weight: Tensor, stride: int) -> bool:
    """On a GPU and in bfloat16, products are cheap and the transforms would round too much."""
    (count, height, width, _), (outputs, inputs, kernel, *_) = slices.shape, weight.shape
    return (
        slices.is_cpu
        and not torch.is_autocast_enabled("cpu")
        and (kernel, stride) == (3, 1)
        and (count if weight.ndim == 4 else tiles_along(count)) * tiles_along(height) * tiles_along(width)
        >= MIN_WINOGRAD_TILES
        and 2 / (1 / inputs + 1 / outputs) >= MIN_WINOGRAD_WIDTH
    )


def _as_slices(volume: Float[Tensor, "1 channel x y z"]) -> Float[Tensor, "x y z channel"]:
    """Indexing would copy the gradient into another layout."""
    return volume.movedim(1, -1).squeeze(0)


class Conv3d(nn.Conv3d):
    """`conv3d` as a layer without bias."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__(inputs, outputs, kernel, stride, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        return conv3d(input, self.weight, self.stride[0])


class Doubling(nn.ConvTranspose3d):
    """A transposed convolution of size 2 and stride 2. As one matrix product, its gradient is many times as fast."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 2, stride=2, bias=False)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        blocks = _as_slices(input) @ self.weight.movedim(1, -1).flatten(1)
        return rearrange(blocks, "x y z (i j k out) -> 1 (x i) (y j) (z k) out", i=2, j=2, k=2).movedim(-1, 1)
