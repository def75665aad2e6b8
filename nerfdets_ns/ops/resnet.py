"""torchvision's ResNet as the image backbone of both pipelines."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from nerfdets_ns.ops.conv import conv2d
from nerfdets_ns.ops.fused import takes_fused_kernels
from nerfdets_ns.ops.hub import hub_weights
from nerfdets_ns.ops.team import ALONE, Team

ResNetName = Literal["resnet18", "resnet34", "resnet50", "resnet101"]
MEAN_RGB = (0.485, 0.456, 0.406)
STD_RGB = (0.229, 0.224, 0.225)

Layer = Callable[[Tensor], Tensor]


def normalize(colors: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3"]:
    """RGB from 0 to 1, as ImageNet networks expect it."""
    return (colors - colors.new_tensor(MEAN_RGB)) / colors.new_tensor(STD_RGB)


class TeamNorm(nn.BatchNorm2d):
    """Its statistics are over the team's images, of which each process has as many. PyTorch's own needs CUDA."""

    team = ALONE

    def forward(self, input: Float[Tensor, "view channel height width"]) -> Tensor:
        if self.team.size == 1 or not self.training:
            return super().forward(input)
        assert self.running_mean is not None and self.running_var is not None and self.momentum is not None
        mean = self.team.mean(input.mean((0, 2, 3)))
        centred, count = input - mean[:, None, None], self.team.size * input[:, 0].numel()
        variance = self.team.mean(centred.square().mean((0, 2, 3)))
        self.running_mean.lerp_(mean.detach(), self.momentum)
        self.running_var.lerp_(variance.detach() * count / (count - 1), self.momentum)
        self.get_buffer("num_batches_tracked").add_(1)
        return self.bias[:, None, None].addcmul(centred, (self.weight * (variance + self.eps).rsqrt())[:, None, None])


class ResNet(nn.Module):
    """The stem and the first `stages` stages, under torchvision's names."""

    def __init__(self, name: ResNetName, stages: int) -> None:
        import torchvision  # It takes as long to import as torch does.

        super().__init__()
        whole = torchvision.models.get_model(name, zero_init_residual=True, norm_layer=TeamNorm)
        self.name = name
        self.conv1: nn.Conv2d = whole.get_submodule("conv1")  # pyright: ignore[reportAttributeAccessIssue]
        self.bn1 = whole.get_submodule("bn1")
        self.stages = [whole.get_submodule(f"layer{number}") for number in range(1, stages + 1)]
        for number, stage in enumerate(self.stages, 1):
            self.add_module(f"layer{number}", stage)
        self.widths = [(64 if name in ("resnet18", "resnet34") else 256) * 2**index for index in range(stages)]

    def forward(
        self, images: Float[Tensor, "view 3 height width"], *, first_pool: bool = True, team: Team = ALONE
    ) -> list[Tensor]:
        """The maps of the stem and of each stage."""
        for norm in self.modules():
            if isinstance(norm, TeamNorm):
                norm.team = team
        maps = [self.bn1(self.conv1(images)).relu_()]
        x = F.max_pool2d(maps[0], 3, stride=2, padding=1) if first_pool else maps[0]
        return maps + [x := stage(x) for stage in self.stages]

    def freeze(self, stages: int) -> None:
        """The stem, the first stages and every BatchNorm stop training."""
        norms = [module for module in self.modules() if isinstance(module, nn.BatchNorm2d)]
        for frozen in (self.conv1, *self.stages[:stages], *norms):
            frozen.requires_grad_(False)

    def load_imagenet_weights(self) -> None:
        """torchvision's first ImageNet weights, which the papers start from."""
        weights = hub_weights(f"timm/{self.name}.tv_in1k")
        self.load_state_dict({key: weights[key] for key in self.state_dict()})

    def folded(
        self, dtype: torch.dtype, *, lean: bool = False
    ) -> Callable[[Float[Tensor, "view 3 height width"]], list[Tensor]]:
        """A faster function from images to each stage's maps, with BatchNorm's statistics fixed in the weights.

        With `lean`, the stages with large maps, all but the last, run again for the gradient instead of being kept.
        """
        stem = _Folded(self.conv1, self.bn1, dtype)
        stages = [[_fold_block(block, dtype) for block in stage.children()] for stage in self.stages]

        def through(blocks: list[Layer], x: Tensor) -> Tensor:
            for block in blocks:
                x = block(x)
            return x

        def run(images: Tensor) -> list[Tensor]:
            x = F.max_pool2d(stem.rectified(images.to(dtype)), 3, stride=2, padding=1)
            outputs = []
            for blocks in stages:
                again = lean and blocks is not stages[-1]
                x = checkpoint(through, blocks, x, use_reentrant=False) if again else through(blocks, x)
                outputs.append(x)
            return outputs

        return run


@dataclass(frozen=True)
class _Folded:
    """A convolution with the BatchNorm that follows it."""

    conv: nn.Module
    norm: nn.Module
    dtype: torch.dtype

    def __post_init__(self) -> None:
        if torch.is_grad_enabled():  # A stage that runs again for the gradient must do the same both times.
            _ = self.layer

    @cached_property
    def layer(self) -> tuple[Float[Tensor, "out channel k k"], Float[Tensor, " out"], int]:
        """Weight, bias and stride. They are made on first use, when a GPU is busy with the layer before."""
        conv, norm = self.conv, self.norm
        assert isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
        assert norm.running_mean is not None and norm.running_var is not None
        gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight = (conv.weight * gain[:, None, None, None]).to(self.dtype, memory_format=torch.channels_last)
        return weight, norm.bias.addcmul(gain, norm.running_mean, value=-1).to(self.dtype), conv.stride[0]

    def linear(self, x: Tensor) -> Tensor:
        return conv2d(x, *self.layer)

    def rectified(self, x: Tensor, added: Tensor | None = None) -> Tensor:
        if not fuses_relu(x):
            return (self.linear(x) if added is None else self.linear(x).add_(added)).relu_()
        weight, bias, stride = self.layer
        layout = [stride] * 2, [weight.shape[-1] // 2] * 2, [1, 1], 1
        if added is None:
            return torch.cudnn_convolution_relu(x, weight, bias, *layout)
        return torch.cudnn_convolution_add_relu(x, weight, added, 1, bias, *layout)


def fuses_relu(x: Tensor) -> bool:
    """cuDNN can add and rectify as it convolves, but then gives no gradient."""
    return takes_fused_kernels(x) and not torch.is_grad_enabled()


def _fold_block(block: nn.Module, dtype: torch.dtype) -> Layer:
    parts = dict(block.named_children())
    *hidden, last = (_Folded(parts[f"conv{n}"], parts[f"bn{n}"], dtype) for n in (1, 2, 3) if f"conv{n}" in parts)
    skip = _Folded(*parts["downsample"].children(), dtype=dtype).linear if "downsample" in parts else nn.Identity()

    def run(x: Tensor) -> Tensor:
        y = x
        for layer in hidden:
            y = layer.rectified(y)
        return last.rectified(y, skip(x))

    return run
