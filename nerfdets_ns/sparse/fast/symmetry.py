"""What the hull would be if the object were symmetric, and whether the photos allow that.

A symmetry gives each silhouette again from other sides. Most things have one, and a network is slow to find that out.
"""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.sparse.fast.grid_field import HALF_SIDE
from nerfdets_ns.sparse.fast.grids import cell_centres, sample
from nerfdets_ns.sparse.fast.photos import Photos

SYMMETRIES = 8
LATHE_ANGLES = 16
TEST_SIDE, TEST_SAMPLES, TEST_REACH = 24, 32, 1.5
Z, Y, X = 1, 2, 3


def symmetric_hulls(hull: Float[Tensor, "object side side side"]) -> Float[Tensor, "object side side side symmetry"]:
    """Under mirrors in x, y and both, a half turn and any turn about z, and a mirror in z alone and with the turns."""

    def mirrored(volume: Tensor, *axes: int) -> Tensor:
        return volume.minimum(volume.flip(axes))

    across, turned = mirrored(hull, X), [mirrored(hull, X, Y), _lathed(hull)]
    level = [mirrored(volume, Z) for volume in (hull, *turned)]
    return torch.stack([across, mirrored(hull, Y), mirrored(across, Y), *turned, *level], dim=-1)


def shortfalls(
    hulls: Float[Tensor, "object side side side hull"], photos: Photos
) -> Float[Tensor, "object other_hull"]:
    """The share of the first hull's silhouettes that each of the others fails to fill."""
    depths = photos.distances + torch.linspace(-TEST_REACH, TEST_REACH, TEST_SAMPLES, device=hulls.device)
    along = photos.directions(TEST_SIDE)[:, :, :, None] * depths[:, :, None, :, None]
    places = (photos.positions[:, :, None, None] + along).flatten(1, 3) / HALF_SIDE
    met = sample(hulls, places) * (places.abs().amax(-1, keepdim=True) < 1)
    filled = met.unflatten(1, (-1, TEST_SAMPLES)).amax(2).sum(1)
    return 1 - filled[:, 1:] / filled[:, :1].clamp(min=1e-6)


def ring_means(
    volume: Float[Tensor, "object level side side channel"],
) -> Float[Tensor, "object level side side channel"]:
    """The mean over each cell's circle about z."""
    shares = _ring_shares(volume.shape[2], volume.device).to(volume.dtype)
    return (shares @ ((shares / shares.sum(0).clamp(min=1e-3)).T @ volume.flatten(2, 3))).view_as(volume)


def _lathed(hull: Float[Tensor, "object side side side"]) -> Float[Tensor, "object side side side"]:
    side, device = hull.shape[1], hull.device
    shares, angles = _ring_shares(side, device), torch.arange(LATHE_ANGLES, device=device) * 2 * math.pi / LATHE_ANGLES
    radii = torch.arange(shares.shape[1], device=device)[:, None, None] * 2 / side
    circles = (radii * torch.stack([angles.cos(), angles.sin()], dim=-1)).expand(len(hull), -1, -1, -1)
    return (F.grid_sample(hull, circles, align_corners=False).amin(-1) @ shares.T).view_as(hull)


def _ring_shares(side: int, device: torch.device) -> Float[Tensor, "cell ring"]:
    """Rings lie a cell apart, and each cell of a level belongs to the two nearest."""
    radius = cell_centres(side, 2, device).norm(dim=-1, keepdim=True) * side / 2
    return (1 - (radius - torch.arange(math.ceil(side / 2**0.5) + 1, device=device)).abs()).clamp(min=0)
