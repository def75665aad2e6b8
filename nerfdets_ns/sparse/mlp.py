"""pixelNeRF's residual MLP, from a point's code and features in every view to its colour and density."""

from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.sparse.config import SparseConfig


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc_0, self.fc_1 = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc_1(self.inner(x)).add_(x)

    def mean_over_views(self, x: Float[Tensor, "pair width"], shape: torch.Size) -> Float[Tensor, "point width"]:
        """The mean of `forward`. It commutes with the last layer, which then runs once and not for each view."""
        return x.unflatten(0, shape).mean(0) + self.fc_1(self.inner(x).unflatten(0, shape).mean(0))

    def inner(self, x: Tensor) -> Tensor:
        return self.fc_0(x.relu()).relu_()


class ResidualMLP(nn.Module):
    """Its parts have the names that released checkpoints give them."""

    def __init__(self, config: SparseConfig, code_width: int, feature_width: int) -> None:
        super().__init__()
        self.softplus = config.density == "softplus"
        self.lin_in = nn.Linear(code_width, config.width)
        self.lin_z = nn.ModuleList(nn.Linear(feature_width, config.width) for _ in range(config.view_blocks))
        self.blocks = nn.ModuleList(Block(config.width) for _ in range(config.view_blocks + config.shared_blocks))
        self.lin_out = nn.Linear(config.width, 4)
        for name, parameter in self.named_parameters():
            if name.endswith(("bias", "fc_1.weight")):
                nn.init.zeros_(parameter)
            else:
                nn.init.kaiming_normal_(parameter)

    def feature_layer(self) -> tuple[Float[Tensor, "term channel"], Float[Tensor, " term"]]:
        """One linear layer from the image features to what they add before each view block."""
        weights, biases = zip(*(layer.parameters() for layer in self.lin_z), strict=True)
        return torch.cat(weights), torch.cat(biases)

    def forward(
        self, code: Float[Tensor, "view point code"], features: Float[Tensor, "pair channel"], *, folded: bool
    ) -> Float[Tensor, "point 4"]:
        """RGB and density. Features are in the code's order, and folded ones have been through `feature_layer`."""
        blocks: Sequence[Block] = [block for block in self.blocks if isinstance(block, Block)]
        last, x = len(self.lin_z) - 1, self.lin_in(code.flatten(0, 1))
        features = features.to(x.dtype)
        terms: Iterator[Tensor] = iter(features.chunk(last + 1, -1)) if folded else (z(features) for z in self.lin_z)
        for block in blocks[:last]:
            x = block(x.add_(next(terms)))
        x = blocks[last].mean_over_views(x.add_(next(terms)), code.shape[:2])
        for block in blocks[last + 1 :]:
            x = block(x)
        with torch.autocast(x.device.type, enabled=False):  # Rounding this layer's weights would tint the whole image.
            color, density = self.lin_out(x.relu().float()).split([3, 1], dim=-1)
        return torch.cat([color.sigmoid(), F.softplus(density - 1) if self.softplus else density.relu()], dim=-1)
