"""Every pixel as a point on the room's surfaces."""

from dataclasses import dataclass, fields

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.detection.fast.depth import PIXEL_WIDTH, DepthMaps
from nerfdets_ns.geometry.cameras import Cameras, image_rays

SPINS = (1, 2, 4, 1, 2, 4)
"""A direction comes round once in a turn, an axis twice and a rectangle's corners four times."""
POINT_INPUTS = PIXEL_WIDTH + 2 * len(SPINS) + 9
FLOOR_LIMITS = (-0.9, 0.7)
"""How far the floor may lie from where the cameras' height puts it."""


@dataclass(frozen=True)
class Surface:
    points: Float[Tensor, "point 3"]
    """Heights count from the floor."""
    features: Float[Tensor, "point channel"]
    bearings: Float[Tensor, "point 6"]
    """A first guess at the way to the object's centre, at its long axis and at its corners."""

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: Tensor) -> "Surface":
        return Surface(*(getattr(self, field.name).index_select(0, chosen) for field in fields(self)))


class Lifting(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bearings = nn.Linear(PIXEL_WIDTH, 2 * len(SPINS))

    def forward(self, maps: DepthMaps, cameras: Cameras) -> tuple[Surface, float]:
        """The surface and the floor's height. The cameras have the maps' resolution."""
        log_depth, log_spread = maps.log_depth.detach(), maps.log_spread.detach()
        rays = image_rays(cameras)
        points = rays.at(log_depth.exp().view(-1, 1)).view(*log_depth.shape, 3)
        floor = floor_height(points[..., 2][log_spread <= log_spread.median()])
        points = points - points.new_tensor([0, 0, floor])
        poses = cameras.world_from_camera
        handedness = poses[:, :3, :3].det().sign()[:, None, None, None]
        normals = F.normalize(torch.linalg.cross(*torch.gradient(points, dim=(1, 2))), dim=-1) * handedness

        # A view knows directions only relative to its camera, whose heading turns them into the world's.
        angles = torch.atan2(poses[:, 1, 0], poses[:, 0, 0])[:, None, None, None] * poses.new_tensor(SPINS)
        along, across = (0.5 * self.bearings(maps.features)).chunk(2, dim=-1)
        cos, sin, across = angles.cos(), angles.sin(), across * handedness
        bearings = torch.stack([along * cos - across * sin, along * sin + across * cos], dim=-1).flatten(-2)

        towards = F.normalize(rays.directions, dim=-1).view_as(points)
        scalars = torch.stack([log_depth, log_spread, points[..., 2] - 1], dim=-1)
        features = torch.cat([maps.features, 2 * bearings, normals, towards, scalars], dim=-1).flatten(0, 2)
        return Surface(points.flatten(0, 2), features, bearings.flatten(0, 2)[:, :6]), floor


def floor_height(heights: Float[Tensor, " point"]) -> float:
    """The middle of the lowest layer of points."""
    lowest = heights.kthvalue(1 + len(heights) // 50).values
    return float(heights[heights < lowest + 0.15].median().clamp(*FLOOR_LIMITS))
