"""The only conversions between our cameras and rays and Nerfstudio's."""

import torch
from nerfstudio.cameras.cameras import Cameras as NerfstudioCameras
from nerfstudio.cameras.rays import RayBundle

from nerfdets_ns.geometry.cameras import Cameras, Rays


def to_nerfstudio(cameras: Cameras) -> NerfstudioCameras:
    """Nerfstudio has OpenGL's camera axes, y up and z back, and our pixel centres."""
    intrinsics = cameras.intrinsics
    return NerfstudioCameras(
        camera_to_worlds=cameras.world_from_camera[:, :3] * torch.tensor([1, -1, -1, 1]),
        fx=intrinsics[:, 0, 0],
        fy=intrinsics[:, 1, 1],
        cx=intrinsics[:, 0, 2],
        cy=intrinsics[:, 1, 2],
        width=cameras.width,
        height=cameras.height,
    )


def from_ray_bundle(bundle: RayBundle) -> Rays:
    """Nerfstudio's directions have unit length, and the length that they had before is kept beside them."""
    return Rays(bundle.origins, bundle.directions * bundle.metadata.get("directions_norm", 1.0))
