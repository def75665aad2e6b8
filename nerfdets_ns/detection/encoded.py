"""A room's views after the 2D networks."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.detection.fpn import STRIDE
from nerfdets_ns.detection.grid import Grid
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.ops.dinov2 import patch_features
from nerfdets_ns.ops.lift import Lifted
from nerfdets_ns.ops.lookup import FeatureMaps
from nerfdets_ns.scene import Views


@dataclass(frozen=True)
class Encoded:
    """All that detection and rendering need of a room. The feature maps cover the padded images."""

    cameras: Cameras
    images: UInt8[Tensor, "view 3 height width"]
    features: Float[Tensor, "view map_height map_width channel"]
    field_features: Float[Tensor, "view map_height map_width field_channel"]
    grid: Grid
    """Where to look for objects."""
    use_bfloat16: bool = False
    """Whether the networks that read this run in bfloat16. Geometry never does."""
    fused: Lifted | None = None
    """The mean of the features at the grid's points, where that is all that is needed. `features` is then empty."""

    def __getitem__(self, views: list[int]) -> "Encoded":
        """What rendering needs of some views."""
        chosen = {name: getattr(self, name)[views] for name in ("cameras", "images", "features", "field_features")}
        return replace(self, fused=None, **chosen)

    @property
    def colors(self) -> Float[Tensor, "view height width 3"]:
        return as_colors(self.images)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.images.device.type, torch.bfloat16, enabled=self.use_bfloat16)


def as_colors(images: UInt8[Tensor, "view 3 height width"]) -> Float[Tensor, "view height width 3"]:
    return images.movedim(1, -1).to(torch.get_default_dtype(), memory_format=torch.contiguous_format).div_(255)


def strided_maps(features: Float[Tensor, "view map_height map_width channel"]) -> FeatureMaps:
    return FeatureMaps(features, scale=(1 / STRIDE, 1 / STRIDE))


def patches_of(views: Views, device: torch.device, bfloat16: bool) -> Float[Tensor, "view row column channel"]:
    """DINOv2's features: those that the views bring from a cache, or else new ones."""
    if views.features is not None:
        return views.features.to(device)
    return patch_features(views.images.to(device), bfloat16=bfloat16)
