"""The sparse-view network's settings, and the methods as presets of them."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from nerfdets_ns.data.object_batches import ObjectSampling
from nerfdets_ns.fit import Recipe
from nerfdets_ns.messages import require_settings
from nerfdets_ns.ops.resnet import ResNetName

FineTuneMode = Literal["frozen-encoder", "frozen-renderer", "everything"]


@dataclass(frozen=True)
class SparseConfig:
    """The architecture and the losses. The defaults are the challenge winner's."""

    image_side: int = 400
    """Larger input images are shrunk to this long side."""
    backbone: ResNetName = "resnet34"
    """The image encoder."""
    backbone_stages: int = 3
    """How many of the ResNet's four stages are used."""
    first_pool: bool = True
    """Keep the ResNet's max pooling. Very small images do better without."""
    width: int = 512
    """Of the MLPs."""
    view_blocks: int = 3
    """Residual blocks that run on each view, before the mean over views."""
    shared_blocks: int = 2
    """Residual blocks after that mean."""
    octaves: int = 6
    """Frequencies in a point's encoding."""
    annealing: float = 0.5
    """The share of training over which the encoding's octaves fade in. 0 opens them all from the start."""
    depth_weight: float = 0.1
    """The weight of the depth loss. 0 turns it off."""
    density: Literal["softplus", "relu"] = "softplus"
    """pixelNeRF has `relu`, which can turn off everywhere and render black for good."""
    coarse_samples: int = 64
    """Spread over the whole ray."""
    importance_samples: int = 16
    """Drawn by the coarse network's weights."""
    depth_samples: int = 16
    """Samples close around the coarse network's depth."""
    skip_empty: bool = True
    """Skip the samples that hardly show, such as those outside the silhouettes. Without, it is exactly pixelNeRF."""
    pixel_shift: float = 0.0
    """Pixels added to every principal point. The released baseline was trained with 0.5."""
    mesh_resolution: int = 256
    """Points along a side of the grid that the surface is taken from."""

    def __post_init__(self) -> None:
        samples = (self.coarse_samples, self.importance_samples, self.depth_samples)
        require_settings({
            "the images' side must be from 16 to 4096": 16 <= self.image_side <= 4096,
            "the backbone has 1 to 4 stages": 1 <= self.backbone_stages <= 4,
            "there are 1 to 32 view blocks": 1 <= self.view_blocks <= 32,
            "there are 0 to 32 shared blocks": 0 <= self.shared_blocks <= 32,
            "each kind of sample numbers 1 to 1024": 1 <= min(samples) <= max(samples) <= 1024,
            "the mesh's resolution must be from 8 to 1024": 8 <= self.mesh_resolution <= 1024,
        })  # fmt: skip


@dataclass(frozen=True)
class FineTuning:
    """Fitting a copy of the network to one object's input views."""

    steps: int = 0
    """The challenge's winner took 5000."""
    mode: FineTuneMode = "frozen-encoder"
    """What stays as it was trained."""
    learning_rate: float = 1e-4
    """Of Adam."""
    rays: int = 512
    """Rays a step."""
    coarse_samples: int = 8
    """Along the part of a ray that lies in the hull. Without `skip_empty`, the network's own counts hold."""
    surface_samples: int = 4
    """Drawn by the coarse weights, and as many again around the coarse depth."""


@dataclass(frozen=True)
class SparseMethod[Config]:
    network: Config
    sampling: ObjectSampling
    recipe: Recipe
    steps: int
    pretune_epochs: int


ADAM = Recipe(learning_rate=1e-4, backbone_rate_factor=1.0, weight_decay=0.0, max_gradient_norm=math.inf, drops=())

WINNER = SparseMethod(SparseConfig(), ObjectSampling(), ADAM, steps=1_300_000, pretune_epochs=20)

TINY = SparseMethod(
    SparseConfig(
        image_side=100,
        backbone="resnet18",
        backbone_stages=2,
        width=64,
        view_blocks=2,
        shared_blocks=1,
        depth_weight=0.03,
        coarse_samples=40,
        importance_samples=8,
        depth_samples=8,
        mesh_resolution=128,
    ),
    ObjectSampling(target_views=2, rays=192),
    replace(ADAM, learning_rate=3e-3, backbone_rate_factor=0.5, max_gradient_norm=1.0, decay="cosine", warmup=0.02),
    steps=1500,
    pretune_epochs=0,
)

RELEASED = SparseConfig(density="relu", annealing=0.0, pixel_shift=0.5)
