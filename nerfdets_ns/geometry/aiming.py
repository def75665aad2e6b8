"""Where an object lies, from the cones of its silhouettes, and cameras that are turned towards it."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from nerfdets_ns.geometry.boxes import turn
from nerfdets_ns.geometry.cameras import Cameras, rays_through
from nerfdets_ns.geometry.similarity import Z_UP
from nerfdets_ns.geometry.studio import CAMERA_DISTANCE, FOCAL_LENGTH_IN_SIDES

SIZE_WEIGHT = 0.05
"""How much it counts that an object is equally large from all sides, beside that the cones' axes meet."""
MIN_PARALLAX, MIN_GROWTH = math.radians(1), 1.05
"""Views that differ by less in both direction and apparent size are as good as one."""
HEADINGS = 18


class Cones(NamedTuple):
    """The narrowest round cones that hold the silhouettes."""

    tips: Float[Tensor, "view 3"]
    axes: Float[Tensor, "view 3"]
    sines: Float[Tensor, " view"]
    """Of the half angles: the object's radius over its distance."""


def silhouette_cone(silhouette: Bool[np.ndarray, "height width"], camera: Cameras) -> Cones:
    outline = torch.from_numpy(cv2.convexHull(cv2.findNonZero(silhouette.astype(np.uint8)))).reshape(-1, 1, 2)
    corners = (outline + torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]])).flatten(0, 1).to(camera.intrinsics)
    rays, _ = rays_through(corners, torch.zeros(len(corners), dtype=torch.long), camera).normalized()
    # Off the optical axis a round object looks oval, so the circle is fitted in a view that faces it.
    facing = _facing(rays.directions.mean(0, keepdim=True), camera.world_from_camera[:, :3, 1])[0]
    local, pixels = rays.directions @ facing, float(camera.intrinsics[0, 0, 0])
    (x, y), _ = cv2.minEnclosingCircle((pixels * local[:, :2] / local[:, 2:]).float().numpy())
    axis = F.normalize(facing @ local.new_tensor([x, y, pixels]), dim=0)
    return Cones(camera.positions, axis[None], (1 - (rays.directions @ axis).min() ** 2).sqrt()[None])


def meeting_point(cones: Cones) -> Float[Tensor, "3"] | None:
    """The centre of the ball that best fills all the cones. None if they leave its distance open."""
    tips, axes, sines = cones
    if (axes - axes[0]).norm(dim=-1).max() < MIN_PARALLAX and sines.max() < MIN_GROWTH * sines.min():
        return None
    # Cameras that face each other, or follow one another, share one axis. The ball's size then places it.
    sizes = SIZE_WEIGHT * torch.cat([axes, -1 / sines[:, None]], dim=-1)
    rows = torch.cat([F.pad(_across(axes), (0, 1)), sizes[:, None]], dim=1)
    wanted = rows[..., :3] @ (tips - tips[0])[..., None]
    return tips[0] + torch.linalg.lstsq(rows.flatten(0, 1), wanted.flatten(0, 1), driver="gelsd").solution[:3, 0]


def distance_looked_at(tip: Float[Tensor, "3"], axis: Float[Tensor, "3"], cameras: Cameras) -> float | None:
    """How far along a ray the cameras' optical axes come nearest to it. None if they do not cross it ahead."""
    forward, offsets = cameras.world_from_camera[:, :3, 2], cameras.positions - tip
    elsewhere = offsets.any(dim=-1)
    across = _across(forward[elsewhere]) @ axis
    if not (across.norm(dim=-1) > MIN_PARALLAX).any():
        return None
    distance = float((across * offsets[elsewhere]).sum() / across.square().sum())
    return distance if distance > 0 else None


def upright_cube(points: Float[Tensor, "point 3"]) -> tuple[Float[Tensor, "3 3"], Float[Tensor, "3"], float]:
    """The axes, centre and half side of a cube around the points, turned about z as their tightest box is."""
    headings = torch.arange(HEADINGS).to(points) * math.pi / 2 / HEADINGS
    low, high = turn(points[:, None], -headings).aminmax(dim=0)
    best = (high - low)[:, :2].prod(dim=-1).argmin()
    axes = turn(torch.eye(3).to(points), headings[best]).T
    return axes, axes @ (low + high)[best] / 2, float((high - low)[best].max()) / 2


def studio_cameras(cameras: Cameras, side: int) -> Cameras:
    """From the same places, level and facing the origin, with the lens that shows the unit ball as in training."""
    poses = cameras.world_from_camera.clone()
    # A camera that looks straight down keeps its own roll.
    poses[:, :3, :3] = _facing(-cameras.positions, 1e-3 * poses[:, :3, 1] - poses.new_tensor(Z_UP))
    zoom = ((cameras.positions.square().sum(-1) - 1).clamp(min=0.25) / (CAMERA_DISTANCE**2 - 1)).sqrt()
    intrinsics = poses.new_tensor([[0, 0, side / 2], [0, 0, side / 2], [0, 0, 1]]).repeat(len(cameras), 1, 1)
    intrinsics[:, 0, 0] = intrinsics[:, 1, 1] = FOCAL_LENGTH_IN_SIDES * side * zoom
    return Cameras(poses, intrinsics, side, side)


def _facing(forward: Float[Tensor, "view 3"], down: Float[Tensor, "view 3"]) -> Float[Tensor, "view 3 3"]:
    forward = F.normalize(forward, dim=-1)
    right = F.normalize(down.cross(forward, dim=-1), dim=-1)
    return torch.stack([right, forward.cross(right, dim=-1), forward], dim=-1)


def _across(axes: Float[Tensor, "view 3"]) -> Float[Tensor, "view 3 3"]:
    """Matrices that keep the part of a vector that is square to each unit axis."""
    return torch.eye(3).to(axes) - axes[:, :, None] * axes[:, None]
