"""Variations of a room that leave its images, and so their cached features, as they are."""

import math
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import Cameras

ASKEW_SHARE = 0.2
"""The share of visits in which the walls lie at any angle, as when they could not be found."""
LOG_SCALE_SPREAD = 0.06
MAX_TURN_ERROR, MAX_SHIFT_ERROR_METRES = 0.006, 0.012


@dataclass(frozen=True)
class Variation:
    mirror: bool
    pose: Float[Tensor, "4 4"]
    scale: float

    @staticmethod
    def drawn(random: torch.Generator, oriented: bool) -> "Variation":
        """Boxes that have no yaw stay along the axes."""
        mirror, askew, angle, x, y = torch.rand(5, generator=random).tolist()
        wobble, growth = torch.randn(2, generator=random).tolist()
        square = math.pi / 2 * int(4 * angle) + 0.02 * wobble * oriented
        yaw = 2 * math.pi * angle if oriented and askew < ASKEW_SHARE else square
        return Variation(mirror < 0.5, turned_about_z(yaw, x, y), math.exp(LOG_SCALE_SPREAD * growth))

    def cameras(self, cameras: Cameras) -> Cameras:
        """Mirroring the world and not the images makes the cameras left-handed."""
        flip = torch.diag(torch.tensor([-1.0 if self.mirror else 1.0, 1, 1, 1]))
        return cameras.scaled(self.scale).moved((self.pose @ flip).to(cameras.positions))

    def boxes(self, boxes: Boxes) -> Boxes:
        boxes = replace(boxes, center=self.scale * boxes.center, size=self.scale * boxes.size)
        return (boxes.mirrored() if self.mirror else boxes).moved(self.pose.to(boxes.center))


def turned_about_z(yaw: float, x: float = 0.0, y: float = 0.0) -> Float[Tensor, "4 4"]:
    cos, sin = math.cos(yaw), math.sin(yaw)
    return torch.tensor([[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, 0], [0, 0, 0, 1]])


def badly_tracked(cameras: Cameras, random: torch.Generator) -> Cameras:
    """A phone's poses are a little off, by an amount that differs from scan to scan."""
    error = torch.rand(1, generator=random)
    spin, shift = (error * torch.randn(2, len(cameras), 3, generator=random)).to(cameras.positions)
    poses = cameras.world_from_camera.clone()
    poses[:, :3, :3] += torch.linalg.cross(MAX_TURN_ERROR * spin[:, :, None], poses[:, :3, :3], dim=1)
    return replace(cameras, world_from_camera=poses).shifted(MAX_SHIFT_ERROR_METRES * shift)
