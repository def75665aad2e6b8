"""The visual hull: where the input views' silhouettes leave room for the object."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from nerfdets_ns.geometry.cameras import Cameras, in_view, project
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
    def contains(self, points: Float[Tensor, "point 3"]) -> Bool[Tensor, " point"]:
        """A view says nothing of a point outside its image."""
        x, y, z = (points.abs() <= EXTENT).unbind(-1)
        (left,) = (x & y & z).nonzero(as_tuple=True)
        for view, silhouette in enumerate(self.silhouettes):
            camera = self.cameras[view : view + 1]
            pixels, depth = project(points.index_select(0, left), camera)
            column, row = pixels[0].long().unbind(-1)
            covered = silhouette.take(
                row.clamp(0, camera.height - 1) * camera.width + column.clamp(0, camera.width - 1)
            )
            left = left[covered | ~in_view(pixels, depth, camera)[0]]
        return torch.zeros_like(x).index_fill_(0, left, True)
