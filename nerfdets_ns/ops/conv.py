"""3D convolution that is fast on small volumes too."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

# On a CPU, PyTorch gives a lone volume to oneDNN only if channels * x * y exceeds this. Its own kernel is up to
# five times slower.
ONEDNN_THRESHOLD = 20480


def conv3d(
    volume: Float[Tensor, "1 channel x y z"], weight: Float[Tensor, "out channel k k k"], stride: int = 1
) -> Float[Tensor, "1 out new_x new_y new_z"]:
    """`F.conv3d`, padded to keep the size."""
    _, channels, x, y, _ = volume.shape
    kernel = weight.shape[-1]
    if not volume.is_cpu or channels * x * y > ONEDNN_THRESHOLD:
        return F.conv3d(volume, weight, stride=stride, padding=kernel // 2)
    # The same sum as a 2D convolution over a batch of x slices, each joined with its neighbours.
    slices = F.pad(volume[0].permute(1, 2, 3, 0), (0, 0, 0, 0, 0, 0, kernel // 2, kernel // 2))
    joined = torch.cat([slices[start : start + x : stride] for start in range(kernel)], dim=-1).permute(0, 3, 1, 2)
    flat_weight = weight.transpose(1, 2).flatten(1, 2)
    return F.conv2d(joined, flat_weight, stride=stride, padding=kernel // 2).transpose(0, 1)[None]


class Conv3d(nn.Conv3d):
    """`conv3d` as a layer without bias."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__(inputs, outputs, kernel, stride, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        return conv3d(input, self.weight, self.stride[0])
