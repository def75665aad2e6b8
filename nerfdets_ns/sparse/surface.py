"""From density to a coloured mesh."""

import numpy as np
import torch
import torch.nn.functional as F

from nerfdets_ns.formats.meshes import Mesh
from nerfdets_ns.sparse.hull import EXTENT
from nerfdets_ns.sparse.network import Encoded, PixelNeRF

SURFACE_DENSITY = 2.0
POINTS_PER_PASS = 2**20


@torch.no_grad()
def extract_mesh(network: PixelNeRF, encoded: Encoded, resolution: int) -> Mesh:
    """The baseline's surface, the coarse density seen from no direction, but over the whole cube. It may be empty."""
    from skimage.measure import marching_cubes

    axis = torch.linspace(-EXTENT, EXTENT, resolution, device=network.device)
    slabs = []
    for xs in axis.split(max(1, POINTS_PER_PASS // resolution**2)):
        points = torch.cartesian_prod(xs, axis, axis)
        wanted = encoded.hull.contains(points) if network.config.skip_empty else slice(None)
        slabs.append(density := torch.zeros_like(points[:, 0]))
        density[wanted] = network.query("coarse", points[wanted], torch.zeros_like(points[wanted]), encoded)[:, 3]
    # An empty border closes the surface. The cap keeps the step at the hull's edge from pushing it a cell outwards.
    volume = F.pad(torch.cat(slabs).view(resolution, resolution, resolution), (1,) * 6).clamp(max=4 * SURFACE_DENSITY)
    if volume.max() <= SURFACE_DENSITY:
        return Mesh(np.zeros((0, 3)), np.zeros((0, 3), dtype=np.int64), np.zeros((0, 3), dtype=np.uint8))
    cells, faces, normals, _ = marching_cubes(volume.cpu().numpy(), SURFACE_DENSITY, gradient_direction="ascent")
    vertices = (cells - 1) * 2 * EXTENT / (resolution - 1) - EXTENT
    points, inwards = (torch.from_numpy(array).to(axis) for array in (vertices, -normals))
    colors = network.query("fine", points, inwards, encoded)[:, :3]
    return Mesh(vertices, faces, (colors * 255).round().byte().cpu().numpy())
