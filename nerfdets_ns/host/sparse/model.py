"""pixelNeRF as a Nerfstudio model."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from nerfdets_ns.geometry.cameras import Rays
from nerfdets_ns.host.model import HostedModel, HostedModelConfig
from nerfdets_ns.sparse.config import SparseConfig
from nerfdets_ns.sparse.hull import EXTENT
from nerfdets_ns.sparse.images import render_rays
from nerfdets_ns.sparse.network import PixelNeRF
from nerfdets_ns.sparse.reconstruction import Reconstruction


@dataclass
class SparseModelConfig(HostedModelConfig):
    """The sparse-view network."""

    _target: type = field(default_factory=lambda: SparseModel)
    network: SparseConfig = field(default_factory=SparseConfig)


class SparseModel(HostedModel):
    def __init__(self, config: SparseModelConfig, reconstruct_shown: Callable[[PixelNeRF], Reconstruction]) -> None:
        super().__init__(config, torch.tensor([[-EXTENT] * 3, [EXTENT] * 3]))
        self.network, self.reconstruct_shown = PixelNeRF(config.network), reconstruct_shown
        self.shown: Reconstruction | None = None

    def render(self, rays: Rays) -> tuple[Tensor, Tensor, Tensor]:
        if self.shown is None:
            self.shown = self.reconstruct_shown(self.network)
        return render_rays(self.shown.network, self.shown.encoded, rays)
