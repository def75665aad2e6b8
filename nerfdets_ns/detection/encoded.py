"""A room's views after the 2D networks."""

from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.detection.fpn import STRIDE
from nerfdets_ns.detection.grid import Grid
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.ops.lookup import FeatureMaps


@dataclass(frozen=True)
class Encoded:
    """All that detection and rendering need of a room. The feature maps cover the padded images."""

    cameras: Cameras
    colors: Float[Tensor, "view height width 3"]
    features: Float[Tensor, "view map_height map_width channel"]
    field_features: Float[Tensor, "view map_height map_width field_channel"]
    grid: Grid
    """Where to look for objects."""

    def __getitem__(self, views: list[int]) -> "Encoded":
        return Encoded(
            self.cameras[views], self.colors[views], self.features[views], self.field_features[views], self.grid
        )


def strided_maps(features: Float[Tensor, "view map_height map_width channel"]) -> FeatureMaps:
    return FeatureMaps(features, scale=(1 / STRIDE, 1 / STRIDE))
