"""From density to a coloured mesh."""

import numpy as np
import torch
import torch.nn.functional as F

from nerfdets_ns.formats.meshes import Mesh
from nerfdets_ns.sparse.hull import EXTENT
from nerfdets_ns.sparse.interface import EncodedObject, SparseNetwork

POINTS_PER_PASS = 2**20


@torch.no_grad()
def extract_mesh(network: SparseNetwork, encoded: EncodedObject, resolution: int) -> Mesh:
    """The outer surface, over the whole cube. It may be empty."""
    from scipy.ndimage import label
    from skimage.measure import marching_cubes

    axis = torch.linspace(-EXTENT, EXTENT, resolution, device=network.device)
    level, slabs = network.surface_density, []
    for xs in axis.split(max(1, POINTS_PER_PASS // resolution**2)):
        points = torch.cartesian_prod(xs, axis, axis)
        wanted = encoded.hull.contains(points) if network.config.skip_empty else slice(None)
        slabs.append(density := torch.zeros_like(points[:, 0]))
        density[wanted] = network.density(points[wanted], encoded)
    # An empty border closes the surface. The cap keeps the step at the hull's edge from pushing it a cell outwards.
    volume = F.pad(torch.cat(slabs).view(resolution, resolution, resolution), (1,) * 6).clamp(max=4 * level)
    if volume.max() <= level:
        return Mesh(np.zeros((0, 3)), np.zeros((0, 3), dtype=np.int64), np.zeros((0, 3), dtype=np.uint8))
    volume = volume.cpu().numpy()
    # No view supervises an object's inside, so space that is closed off from the border is filled.
    spaces, _ = label(volume <= level)  # pyright: ignore[reportGeneralTypeIssues]
    volume[spaces > 1] = 4 * level
    cells, faces, normals, _ = marching_cubes(volume, level, gradient_direction="ascent")
    vertices = (cells - 1) * 2 * EXTENT / (resolution - 1) - EXTENT
    points, inwards = (torch.from_numpy(array).to(axis) for array in (vertices, -normals))
    colors = network.colors(points, inwards, encoded)
    return Mesh(vertices, faces, (colors * 255).round().byte().cpu().numpy())
