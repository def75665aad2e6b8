"""torchvision's ResNet as the image backbone of both pipelines."""

from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
import torchvision
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.ops.hub import hub_weights

ResNetName = Literal["resnet18", "resnet34", "resnet50", "resnet101"]
MEAN_RGB = (0.485, 0.456, 0.406)
STD_RGB = (0.229, 0.224, 0.225)

Layer = Callable[[Tensor], Tensor]


def normalize(colors: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3"]:
    """RGB from 0 to 1, as ImageNet networks expect it."""
    return (colors - colors.new_tensor(MEAN_RGB)) / colors.new_tensor(STD_RGB)


class ResNet(nn.Module):
    """The stem and the first `stages` stages, under torchvision's names."""

    def __init__(self, name: ResNetName, stages: int) -> None:
        super().__init__()
        whole = torchvision.models.get_model(name, zero_init_residual=True)
        self.name = name
        self.conv1: nn.Conv2d = whole.get_submodule("conv1")  # pyright: ignore[reportAttributeAccessIssue]
        self.bn1 = whole.get_submodule("bn1")
        self.stages = [whole.get_submodule(f"layer{number}") for number in range(1, stages + 1)]
        for number, stage in enumerate(self.stages, 1):
            self.add_module(f"layer{number}", stage)
        self.widths = [(64 if name in ("resnet18", "resnet34") else 256) * 2**index for index in range(stages)]

    def forward(self, images: Float[Tensor, "view 3 height width"], *, first_pool: bool = True) -> list[Tensor]:
        """The maps of the stem and of each stage."""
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

    def folded(self) -> Callable[[Float[Tensor, "view 3 height width"]], list[Tensor]]:
        """A faster function from images to each stage's maps, with BatchNorm's statistics fixed in the weights."""
        stem = _fold(self.conv1, self.bn1)
        stages = [[_fold_block(block) for block in stage.children()] for stage in self.stages]

        def run(images: Tensor) -> list[Tensor]:
            x = F.max_pool2d(stem(images), 3, stride=2, padding=1).relu_()
            outputs = []
            for blocks in stages:
                for block in blocks:
                    x = block(x)
                outputs.append(x)
            return outputs

        return run


def _fold(conv: nn.Module, norm: nn.Module) -> Layer:
    assert isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
    assert norm.running_mean is not None and norm.running_var is not None
    gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
    weight = (conv.weight * gain[:, None, None, None]).contiguous(memory_format=torch.channels_last)
    bias = norm.bias - gain * norm.running_mean
    return lambda x: F.conv2d(x, weight, bias, conv.stride, conv.padding)


def _fold_block(block: nn.Module) -> Layer:
    parts = dict(block.named_children())
    *hidden, last = (_fold(parts[f"conv{n}"], parts[f"bn{n}"]) for n in (1, 2, 3) if f"conv{n}" in parts)
    skip = _fold(*parts["downsample"].children()) if "downsample" in parts else nn.Identity()

    def run(x: Tensor) -> Tensor:
        y = x
        for layer in hidden:
            y = layer(y).relu_()
        return last(y).add_(skip(x)).relu_()

    return run
