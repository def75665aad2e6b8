"""A sparse-view network as a Nerfstudio model."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from nerfdets_ns.geometry.cameras import Rays
from nerfdets_ns.host.model import HostedModel, HostedModelConfig
from nerfdets_ns.ops.mlp import Implementation
from nerfdets_ns.sparse.config import SparseConfig
from nerfdets_ns.sparse.fast.config import LightFieldConfig
from nerfdets_ns.sparse.fast.network import LightField
from nerfdets_ns.sparse.hull import EXTENT
from nerfdets_ns.sparse.images import render_rays
from nerfdets_ns.sparse.reconstruction import Reconstruction
from nerfdets_ns.sparse.storage import AnyNetwork, build_network


@dataclass
class SparseModelConfig(HostedModelConfig):
    """The sparse-view network."""

    _target: type = field(default_factory=lambda: SparseModel)
    network: SparseConfig = field(default_factory=SparseConfig)


@dataclass
class LightFieldModelConfig(SparseModelConfig):
    """The sparse-view network."""

    network: LightFieldConfig = field(default_factory=LightFieldConfig)
    pretrained: bool = True
    """Start from the shipped weights. Other sizes of the network need this off."""
    implementation: Implementation = "torch"
    """`tcnn` runs the field's largest MLP through tinycudann. The weights are the same."""


class SparseModel(HostedModel):
    def __init__(self, config: SparseModelConfig, reconstruct_shown: Callable[[AnyNetwork], Reconstruction]) -> None:
        super().__init__(config, torch.tensor([[-EXTENT] * 3, [EXTENT] * 3]))
        self.network, self.reconstruct_shown = build_network(config.network), reconstruct_shown
        if isinstance(self.network, LightField) and isinstance(config, LightFieldModelConfig):
            self.network.shader.implementation = config.implementation
        self.shown: Reconstruction | None = None

    def render(self, rays: Rays) -> tuple[Tensor, Tensor, Tensor]:
        if self.shown is None:
            self.shown = self.reconstruct_shown(self.network)
        return render_rays(self.shown.network, self.shown.encoded, rays)
