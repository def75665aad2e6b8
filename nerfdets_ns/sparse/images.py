"""Whole images of an encoded object."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.geometry.cameras import Cameras, Rays, image_rays
from nerfdets_ns.geometry.studio import CAMERA_DISTANCE, FOCAL_LENGTH_IN_SIDES
from nerfdets_ns.ops.rendering import depths_within
from nerfdets_ns.sparse.hull import EXTENT
from nerfdets_ns.sparse.interface import EncodedObject, SparseNetwork

TURNTABLE_ELEVATION = math.radians(25)
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


class Pixels(NamedTuple):
    color: Float[Tensor, "ray 3"]
    depth: Float[Tensor, " ray"]
    """z-depth of what the ray meets, 0 if it is mostly empty."""
    opacity: Float[Tensor, " ray"]


@torch.no_grad()
def render_rays(network: SparseNetwork, encoded: EncodedObject, rays: Rays) -> Pixels:
    """Any number of rays, on the CPU."""
    rays, lengths = rays.to(network.device).normalized()
    color, distance, opacity = torch.zeros_like(rays.origins), torch.zeros_like(lengths), torch.zeros_like(lengths)
    enter, leave = depths_within(rays, lengths.new_tensor([[-EXTENT] * 3, [EXTENT] * 3]))
    (wanted,) = ((enter <= leave) | (not network.config.skip_empty)).nonzero(as_tuple=True)
    for chunk in wanted.split(network.rays_per_pass) if len(wanted) else ():
        color[chunk], distance[chunk], opacity[chunk] = network.trace(rays[chunk], encoded)
    return Pixels(color.cpu(), (distance / (opacity * lengths)).where(opacity > 0.5, 0).cpu(), opacity.cpu())


def render_views(
    network: SparseNetwork, encoded: EncodedObject, cameras: Cameras, enlargement: float | None = None
) -> tuple[UInt8[Tensor, "view 3 height width"], Float[Tensor, "view height width"]]:
    """RGB on black, and z-depth. Cameras that are not framed as the inputs are need their `enlargement` of them."""
    color, depth, _ = _render_images(network, encoded, cameras, enlargement or cameras.width / encoded.cameras.width)
    return _bytes(color).permute(0, 3, 1, 2), depth


def render_rgba(
    network: SparseNetwork, encoded: EncodedObject, cameras: Cameras
) -> UInt8[Tensor, "view height width 4"]:
    """RGB on black, and opacity."""
    color, _, opacity = _render_images(network, encoded, cameras, cameras.width / encoded.cameras.width)
    return _bytes(torch.cat([color, opacity[..., None]], dim=-1))


def turntable_cameras(frames: int, side: int) -> Cameras:
    """A circle around the object."""
    return _orbiting(torch.arange(frames) * 2 * math.pi / frames, torch.full((frames,), TURNTABLE_ELEVATION), side)


def surrounding_cameras(count: int, side: int) -> Cameras:
    """Spread evenly over a sphere around the object, from top to bottom."""
    steps = torch.arange(count)
    return _orbiting(steps * GOLDEN_ANGLE, (1 - (2 * steps + 1) / count).asin(), side)


def _orbiting(azimuth: Float[Tensor, " view"], elevation: Float[Tensor, " view"], side: int) -> Cameras:
    """With OmniObject3D's lens and distance."""
    count, level = len(azimuth), elevation.cos()
    forward = -torch.stack([level * azimuth.cos(), level * azimuth.sin(), elevation.sin()], dim=-1)
    right = torch.stack([-azimuth.sin(), azimuth.cos(), torch.zeros(count)], dim=-1)
    poses = torch.eye(4).repeat(count, 1, 1)
    poses[:, :3] = torch.stack([right, forward.cross(right, dim=-1), forward, -CAMERA_DISTANCE * forward], dim=-1)
    focal = FOCAL_LENGTH_IN_SIDES * side
    intrinsics = torch.tensor([[focal, 0, side / 2], [0, focal, side / 2], [0, 0, 1]])
    return Cameras(poses, intrinsics.repeat(count, 1, 1), side, side)


def _render_images(
    network: SparseNetwork, encoded: EncodedObject, cameras: Cameras, enlargement: float
) -> list[Tensor]:
    """The parts of `Pixels`, each by view, row and column."""
    cameras = network.as_trained(cameras, enlargement).to(network.device)
    views = [render_rays(network, encoded, image_rays(cameras[[view]])) for view in range(len(cameras))]
    return [torch.stack(part).unflatten(1, (cameras.height, cameras.width)) for part in zip(*views, strict=True)]


def _bytes(shares: Float[Tensor, "*value"]) -> UInt8[Tensor, "*value"]:
    return (shares * 255).round().clamp(0, 255).byte()
