"""Pinhole cameras. World z is up, camera axes are OpenCV's, and the first pixel's centre is (0.5, 0.5)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from einops import einsum
from jaxtyping import Bool, Float, Int
from torch import Tensor

from nerfdets_ns.geometry.similarity import scale_of

MIN_DEPTH_METRES = 1e-6
SIGHT_METRES = 4.0


@dataclass(frozen=True)
class Cameras:
    """The cameras of several views that share one image size."""

    world_from_camera: Float[Tensor, "view 4 4"]
    intrinsics: Float[Tensor, "view 3 3"]
    width: int
    height: int

    def __len__(self) -> int:
        return len(self.world_from_camera)

    def __getitem__(self, views: Sequence[int] | slice | Tensor) -> "Cameras":
        chosen = list(views) if isinstance(views, Sequence) else views
        return replace(self, world_from_camera=self.world_from_camera[chosen], intrinsics=self.intrinsics[chosen])

    @property
    def positions(self) -> Float[Tensor, "view 3"]:
        return self.world_from_camera[:, :3, 3]

    @property
    def image_from_world(self) -> Float[Tensor, "view 3 4"]:
        # Poses read from text are not quite rotations, so a transpose would not undo them.
        return self.intrinsics @ torch.linalg.inv_ex(self.world_from_camera).inverse[:, :3]

    def to(self, target: torch.device | str | torch.dtype) -> "Cameras":
        return Cameras(self.world_from_camera.to(target), self.intrinsics.to(target), self.width, self.height)

    def reframed(
        self, width: int, height: int, *, scale: tuple[float, float] = (1.0, 1.0), shift: float = 0.0
    ) -> "Cameras":
        """The same cameras with another image, in which a pixel position p becomes scale * p + shift."""
        new_from_old = self.intrinsics.new_tensor([[scale[0], 0, shift], [0, scale[1], shift], [0, 0, 1]])
        return Cameras(self.world_from_camera, new_from_old @ self.intrinsics, width, height)

    def resized(self, width: int, height: int) -> "Cameras":
        return self.reframed(width, height, scale=(width / self.width, height / self.height))

    def shifted(self, offset: Float[Tensor, "*view 3"]) -> "Cameras":
        poses = self.world_from_camera.clone()
        poses[:, :3, 3] += offset
        return replace(self, world_from_camera=poses)

    def moved(self, new_from_old: Float[Tensor, "4 4"]) -> "Cameras":
        """By a similarity. The poses stay rigid."""
        poses = new_from_old @ self.world_from_camera
        poses[:, :3, :3] /= scale_of(new_from_old)
        return replace(self, world_from_camera=poses)

    def scaled(self, factor: float) -> "Cameras":
        """The cameras of a world that is `factor` times as large."""
        return self.shifted((factor - 1) * self.positions)

    def mirrored(self) -> "Cameras":
        """The cameras of images mirrored left to right, in a world mirrored in x."""
        signs = self.intrinsics.new_tensor([-1, 1, 1, 1])
        intrinsics = self.intrinsics.clone()
        intrinsics[:, 0, 1] *= -1
        intrinsics[:, 0, 2] = self.width - intrinsics[:, 0, 2]
        return replace(self, world_from_camera=signs[:, None] * self.world_from_camera * signs, intrinsics=intrinsics)

    def turned(self, quarter_turns: int) -> "Cameras":
        """The cameras of images turned clockwise."""
        if quarter_turns % 4 == 0:
            return self
        old_from_new = self.intrinsics.new_tensor([[0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
        new_pixel_from_old = self.intrinsics.new_tensor([[0, -1, self.height], [1, 0, 0], [0, 0, 1]])
        intrinsics = new_pixel_from_old @ self.intrinsics @ old_from_new[:3, :3]
        once = Cameras(self.world_from_camera @ old_from_new, intrinsics, self.height, self.width)
        return once.turned(quarter_turns - 1)


@dataclass(frozen=True)
class Rays:
    """A direction's length is such that origin + z * direction lies at z-depth z."""

    origins: Float[Tensor, "ray 3"]
    directions: Float[Tensor, "ray 3"]

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, rays: slice | Tensor) -> "Rays":
        return Rays(self.origins[rays], self.directions[rays])

    def to(self, device: torch.device | str) -> "Rays":
        return Rays(self.origins.to(device), self.directions.to(device))

    def normalized(self) -> tuple["Rays", Float[Tensor, " ray"]]:
        """Rays with unit directions, and the factors that turn z-depth into distance along them."""
        lengths = self.directions.norm(dim=-1)
        return Rays(self.origins, self.directions / lengths[:, None]), lengths

    def at(self, depths: Float[Tensor, "ray sample"]) -> Float[Tensor, "ray sample 3"]:
        return self.origins[:, None] + depths[..., None] * self.directions[:, None]


def project(
    points: Float[Tensor, "point 3"], cameras: Cameras
) -> tuple[Float[Tensor, "view point 2"], Float[Tensor, "view point"]]:
    """Pixel position and z-depth of world points in every view."""
    return project_by(points, cameras.image_from_world)


def project_by(
    points: Float[Tensor, "*#batch point 3"], image_from_world: Float[Tensor, "*#batch 3 4"]
) -> tuple[Float[Tensor, "*batch point 2"], Float[Tensor, "*batch point"]]:
    """`project`, for callers that keep the matrices."""
    # Points run along the last axis, where the arithmetic below vectorises.
    scaled = image_from_world @ torch.nn.functional.pad(points, (0, 1), value=1.0).mT
    depth = scaled[..., 2, :]
    # Masking comes later, and a masked infinity would still turn the gradient into NaN.
    return (scaled[..., :2, :] / depth.clamp(min=MIN_DEPTH_METRES)[..., None, :]).mT, depth


def in_view(
    pixels: Float[Tensor, "view point 2"], depth: Float[Tensor, "view point"], cameras: Cameras
) -> Bool[Tensor, "view point"]:
    """Whether projected points lie before the camera and within its image. Occlusion plays no part."""
    u, v = pixels.unbind(-1)
    return (depth > MIN_DEPTH_METRES) & (u >= 0) & (u <= cameras.width) & (v >= 0) & (v <= cameras.height)


def floor_in_sight(cameras: Cameras) -> Float[Tensor, "2 2"]:
    """The least and greatest x and y of the cameras and of what they face, up to the floor or a room's length away."""
    forward = cameras.world_from_camera[:, :3, 2]
    reach = (cameras.positions[:, 2] / (-forward[:, 2]).clamp(min=1e-3)).clamp(0, SIGHT_METRES)
    places = torch.cat([cameras.positions, cameras.positions + reach[:, None] * forward])[:, :2]
    return torch.stack(places.aminmax(dim=0))


def rays_through(pixels: Float[Tensor, "ray 2"], views: Int[Tensor, " ray"], cameras: Cameras) -> Rays:
    """One ray for each pixel position, from the view that goes with it."""
    world_from_image = cameras.world_from_camera[:, :3, :3] @ cameras.intrinsics.inverse()
    homogeneous = torch.nn.functional.pad(pixels, (0, 1), value=1.0)
    directions = einsum(world_from_image[views], homogeneous, "ray world uv, ray uv -> ray world")
    return Rays(cameras.positions[views], directions)


def image_rays(cameras: Cameras) -> Rays:
    """The rays through the centres of all pixels, ordered by view, row and column."""
    device = cameras.intrinsics.device
    axes = (torch.arange(size, device=device) for size in (len(cameras), cameras.height, cameras.width))
    view, row, column = torch.cartesian_prod(*axes).T
    return rays_through(torch.stack([column, row], dim=-1).to(cameras.intrinsics.dtype) + 0.5, view, cameras)
