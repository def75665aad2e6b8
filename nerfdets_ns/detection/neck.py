"""The 3D U-Net over the volume."""

from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.detection.grid import SCALES
from nerfdets_ns.ops.conv import Conv3d, Doubling


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, *, relu: bool = True) -> nn.Sequential:
    conv = Conv3d(inputs, outputs, kernel, stride)
    return nn.Sequential(conv, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True) if relu else nn.Identity())


class Residual(nn.Module):
    """With stride 2, it doubles the channels."""

    def __init__(self, inputs: int, stride: int) -> None:
        super().__init__()
        outputs = inputs * stride
        self.first = conv_block(inputs, outputs, stride=stride)
        self.second = conv_block(outputs, outputs, relu=False)
        self.skip = nn.Identity() if stride == 1 else conv_block(inputs, outputs, 1, stride, relu=False)

    def forward(self, volume: Tensor) -> Tensor:
        return (self.second(self.first(volume)) + self.skip(volume)).relu_()


class UNet(nn.Module):
    def __init__(self, width: int, head_width: int) -> None:
        super().__init__()
        widths = [width * 2**scale for scale in range(SCALES)]
        self.down = nn.ModuleList([Residual(width, 1), *(Residual(finer, 2) for finer in widths[:-1])])
        self.up = nn.ModuleList(
            nn.Sequential(
                Doubling(2 * finer, finer),
                nn.BatchNorm3d(finer),
                nn.ReLU(inplace=True),
                *conv_block(finer, finer),
            )
            for finer in widths[:-1]
        )
        self.out = nn.ModuleList(conv_block(scale_width, head_width) for scale_width in widths)

    def forward(self, volume: Float[Tensor, "1 channel x y z"]) -> list[Tensor]:
        """One volume for each scale, fine to coarse."""
        scales = []
        for down in self.down:
            volume = down(volume)
            scales.append(volume)
        for scale in reversed(range(SCALES - 1)):
            scales[scale] = scales[scale] + self.up[scale](scales[scale + 1])
        return [out(volume) for out, volume in zip(self.out, scales, strict=True)]
