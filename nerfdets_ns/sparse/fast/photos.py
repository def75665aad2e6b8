"""The input views, taken again from the same places by cameras that frame the cube as training does."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.geometry.aiming import studio_cameras
from nerfdets_ns.geometry.cameras import MIN_DEPTH_METRES, Cameras
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.fast.grids import cell_centres, sample

MAX_DETAIL = 4
"""Colours are kept at up to this many times the encoder's side."""


@dataclass(frozen=True)
class Photos:
    """Positions in an image run from -1 to 1."""

    rgba: Float[Tensor, "object view side side 4"]
    """Multiplied by alpha."""
    image_from_world: Float[Tensor, "object view 3 4"]
    world_from_image: Float[Tensor, "object view 3 3"]
    positions: Float[Tensor, "object view 3"]

    @staticmethod
    def of(views: Views, objects: int, encoder_side: int) -> "Photos":
        """`views` holds as many of each object, in turn."""
        assert views.alpha is not None
        real, studio = _centred(views.cameras), _centred(studio_cameras(views.cameras, 2))
        image_from_world = studio.intrinsics @ torch.linalg.inv_ex(studio.world_from_camera).inverse[:, :3]
        world_from_image = torch.linalg.inv_ex(image_from_world[..., :3]).inverse
        # Twice the photos' own resolution keeps print sharp through the bilinear lookups that follow.
        pixels = views.cameras.intrinsics[:, 0, 0] * 2 / studio.intrinsics[:, 0, 0]
        side = encoder_side * min(max(int(2 * float(pixels.max()) / encoder_side + 0.1), 2), MAX_DETAIL)
        real_from_studio = real.intrinsics @ real.world_from_camera[:, :3, :3].mT @ world_from_image
        rgba = _warped(torch.cat([views.images, views.alpha[:, None]], dim=1), real_from_studio, side).movedim(1, -1)
        parts = rgba.contiguous(), image_from_world, world_from_image, real.positions
        return Photos(*(part.unflatten(0, (objects, -1)) for part in parts))

    @property
    def distances(self) -> Float[Tensor, "object view 1"]:
        return self.image_from_world[..., 2, 3:]

    def shrunk(self, side: int) -> Float[Tensor, "object view side side 4"]:
        small = F.avg_pool2d(self.rgba.flatten(0, 1).movedim(-1, 1), self.rgba.shape[2] // side)
        return small.movedim(1, -1).unflatten(0, self.rgba.shape[:2])

    def directions(self, side: int) -> Float[Tensor, "object view pixel 3"]:
        """Through the pixels of images of this side. Each has a z-depth of 1."""
        return _homogeneous_pixels(side, self.rgba.device) @ self.world_from_image.mT

    def project(
        self, points: Float[Tensor, "#object point 3"]
    ) -> tuple[Float[Tensor, "object view point 2"], Float[Tensor, "object view point 1"]]:
        """The position in each image, and how much deeper than the cube's centre each point lies."""
        rows = self.image_from_world.flatten(1, 2)
        scaled = (rows[..., :3] @ points.mT + rows[..., 3:]).unflatten(1, (-1, 3))
        depth = scaled[:, :, 2:]
        return (scaled[:, :, :2] / depth.clamp(min=MIN_DEPTH_METRES)).mT, depth.mT - self.distances[..., None]


def look_up(
    maps: Float[Tensor, "object view side side channel"], places: Float[Tensor, "object view point 2"]
) -> Float[Tensor, "object view point channel"]:
    return sample(maps.flatten(0, 1), places.flatten(0, 1)).unflatten(0, maps.shape[:2])


def _warped(
    images: UInt8[Tensor, "view 4 height width"], old_from_new: Float[Tensor, "view 3 3"], side: int
) -> Float[Tensor, "view 4 side side"]:
    """An object that a photo's edge cuts goes on beyond it."""
    if images.is_cpu and torch.allclose(old_from_new, torch.eye(3), atol=1e-4):  # Resizing bytes is far faster.
        images = images.contiguous(memory_format=torch.channels_last)
        return F.interpolate(images, (side, side), mode="bicubic") / 255
    places = _homogeneous_pixels(side, images.device) @ old_from_new.mT
    places = (places[..., :2] / places[..., 2:].clamp(min=MIN_DEPTH_METRES)).unflatten(1, (side, side))
    return F.grid_sample(images / 255, places, "bicubic", "border", align_corners=False).clamp_(0, 1)


def _centred(cameras: Cameras) -> Cameras:
    return cameras.reframed(2, 2, scale=(2 / cameras.width, 2 / cameras.height), shift=-1)


def _homogeneous_pixels(side: int, device: torch.device) -> Float[Tensor, "pixel 3"]:
    return F.pad(cell_centres(side, 2, device), (0, 1), value=1.0)
