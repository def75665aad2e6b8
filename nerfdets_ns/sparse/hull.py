"""The visual hull: where the input views' silhouettes leave room for the object."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from nerfdets_ns.geometry.cameras import MIN_DEPTH_METRES, Cameras, project_by
from nerfdets_ns.scene import Views

EXTENT = 1.02
"""Half the side of the cube that holds the object, which reaches 0.99."""
MARGIN_PIXELS = 2


@dataclass(frozen=True)
class Hull:
    cameras: Cameras
    silhouettes: Bool[Tensor, "view height width"]

    @staticmethod
    def of(views: Views) -> "Hull":
        assert views.alpha is not None
        grown = F.max_pool2d(views.alpha.float(), 2 * MARGIN_PIXELS + 1, stride=1, padding=MARGIN_PIXELS)
        return Hull(views.cameras, grown > 0)

    @torch.no_grad()
    def contains(self, points: Float[Tensor, "*batch 3"]) -> Bool[Tensor, "*batch"]:
        """A view says nothing of a point outside its image."""
        grid_from_world, background = self._lookups
        grid, depth = project_by(points.reshape(-1, 3), grid_from_world)
        carved = F.grid_sample(background, grid[:, None], "nearest", "zeros", align_corners=False)[:, 0, 0]
        x, y, z = (points.abs() <= EXTENT).unbind(-1)
        return x & y & z & ((carved * depth).amax(0) <= MIN_DEPTH_METRES).view_as(x)

    @cached_property
    def _lookups(self) -> tuple[Float[Tensor, "view 3 4"], Float[Tensor, "view 1 height width"]]:
        """Projections onto images that run from -1 to 1, and those images: 1 on the background."""
        cameras = self.cameras.reframed(2, 2, scale=(2 / self.cameras.width, 2 / self.cameras.height), shift=-1)
        return cameras.image_from_world, (~self.silhouettes[:, None]).to(cameras.intrinsics.dtype)
