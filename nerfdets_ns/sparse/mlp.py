"""pixelNeRF's residual MLP, from a point's code and features in every view to its colour and density."""

from collections.abc import Sequence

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
        return x + self.fc_1(self.inner(x))

    def mean_over_views(self, x: Float[Tensor, "view point width"]) -> Float[Tensor, "point width"]:
        """The mean of `forward`. It commutes with the last layer, which then runs once and not for each view."""
        return x.mean(0) + self.fc_1(self.inner(x).mean(0))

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
        self, code: Float[Tensor, "view point code"], feature_terms: Float[Tensor, "view point term"]
    ) -> Float[Tensor, "point 4"]:
        """RGB and density."""
        blocks: Sequence[Block] = [block for block in self.blocks if isinstance(block, Block)]
        *earlier, last = terms = feature_terms.chunk(len(self.lin_z), dim=-1)
        x = self.lin_in(code)
        for block, term in zip(blocks, earlier, strict=False):
            x = block(x + term)
        x = blocks[len(earlier)].mean_over_views(x + last)
        for block in blocks[len(terms) :]:
            x = block(x)
        color, density = self.lin_out(x.relu()).float().split([3, 1], dim=-1)
        return torch.cat([color.sigmoid(), F.softplus(density - 1) if self.softplus else density.relu()], dim=-1)
