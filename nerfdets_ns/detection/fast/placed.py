"""A room's views once each pixel has a depth."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.detection.fast.depth import DepthMaps
from nerfdets_ns.detection.fast.voxels import Voxels
from nerfdets_ns.geometry.cameras import Cameras, image_rays

TRUSTED_SHARE = 0.75
EDGE_STEP = 0.3
"""A step in log depth between neighbouring pixels, from which they lie on different surfaces."""


@dataclass(frozen=True)
class Placed:
    cameras: Cameras
    colors: Float[Tensor, "view height width 3"]
    maps: DepthMaps

    def __getitem__(self, views: list[int]) -> "Placed":
        maps = self.maps
        chosen = DepthMaps(maps.log_depth[views], maps.log_spread[views], maps.features[views], [])
        return Placed(self.cameras[views], self.colors[views], chosen)

    def trusted_depth(self) -> Float[Tensor, "view height width"]:
        """In metres, at the images' size. It is 0 where it is doubtful, and across edges."""
        log_depth, log_spread = self.maps.log_depth[:, None], self.maps.log_spread[:, None]
        step = F.max_pool2d(log_depth, 3, 1, 1) + F.max_pool2d(-log_depth, 3, 1, 1)
        doubt = torch.maximum(log_spread - log_spread.quantile(TRUSTED_SHARE), step - EDGE_STEP)
        maps = F.interpolate(torch.cat([log_depth, doubt], dim=1), self.colors.shape[1:3], mode="bilinear")
        return maps[:, 0].exp() * (maps[:, 1] <= 0)

    @cached_property
    def voxels(self) -> Voxels:
        depth, colors = self.trusted_depth()[:, 1::2, 1::2], self.colors[:, 1::2, 1::2]
        points = image_rays(covering(self.cameras, colors)).at(depth.reshape(-1, 1))[:, 0]
        return Voxels.of(points[depth.flatten() > 0], colors[depth > 0])


def covering(cameras: Cameras, maps: Float[Tensor, "view row column channel"]) -> Cameras:
    """The same cameras, with a pixel for each cell of the maps."""
    return cameras.resized(maps.shape[2], maps.shape[1])
