"""From density to a coloured mesh. The network runs on a sparse lattice, and otherwise only near the surface."""

from collections.abc import Callable
from itertools import count

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor

from nerfdets_ns.formats.meshes import Mesh
from nerfdets_ns.ops.marching_cubes import CORNERS, flat_index, grid_places, outer_surface
from nerfdets_ns.ops.smoothing import tidied
from nerfdets_ns.sparse.hull import EXTENT
from nerfdets_ns.sparse.interface import EncodedObject, SparseNetwork

BLOCK = 4
"""Cells along a side of the blocks that the search starts from."""
ROUNDS_BY_CELL = 8
"""Later rounds follow the surface a block at a time: they are so small that starting one is most of its cost."""
POINTS_PER_PASS = 2**20
MAX_SMOOTHING_ROUNDS = 200


class _Grid:
    """A function's values, each computed when it is first asked for. Around them lies a border of -1."""

    def __init__(self, function: Callable[[Tensor], Tensor], resolution: int, device: torch.device) -> None:
        self.function, self.resolution, self.device = function, resolution, device
        self.side = (resolution // BLOCK + 1) * BLOCK + 1
        self.values = torch.full((self.side,) * 3, -1.0, device=device)
        self.values[1 : resolution + 1, 1 : resolution + 1, 1 : resolution + 1] = torch.nan
        self.corners = flat_index(CORNERS, self.side).to(device)
        self.steps = self.corners[[4, 2, 1]]

    def points(self, places: Tensor) -> Float[Tensor, "point 3"]:
        return (places - 1) * (2 * EXTENT / (self.resolution - 1)) - EXTENT

    def lattice(self, end: int, stride: int = 1) -> Int[Tensor, " point"]:
        axis = torch.arange(0, end, stride, device=self.device)
        return flat_index(torch.cartesian_prod(axis, axis, axis), self.side)

    def solid(self, indices: Int[Tensor, "*batch"]) -> Bool[Tensor, "*batch"]:
        unknown = indices[self.values.take(indices).isnan()].unique()
        for part in unknown.split(POINTS_PER_PASS) if len(unknown) else ():
            self.values.put_(part, self.function(self.points(grid_places(part, self.side))).nan_to_num(-1))
        return self.values.take(indices) > 0


@torch.no_grad()
def extract_mesh(network: SparseNetwork, encoded: EncodedObject, resolution: int) -> Mesh:
    """The outer surface, over the whole cube. No view supervises an object's inside. The mesh may be empty."""

    def excess(points: Float[Tensor, "point 3"]) -> Float[Tensor, " point"]:
        wanted = encoded.hull.contains(points) if network.config.skip_empty else slice(None)
        density = torch.zeros_like(points[:, 0])
        density[wanted] = network.density(points[wanted], encoded)
        # The cap keeps the step at the hull's edge from pushing the surface a cell outwards.
        return (density / network.surface_density).clamp(max=4) - 1

    grid = _Grid(excess, resolution, network.device)
    places, faces = outer_surface(grid.values, _followed(grid, _seeds(grid)))
    if len(faces) and network.smoothing_length:
        cells = network.smoothing_length * resolution / (2 * EXTENT)
        places, faces = tidied(places, faces, min(round(cells**2), MAX_SMOOTHING_ROUNDS))
    vertices = grid.points(places)
    colors = network.colors(vertices, -_normals(vertices, faces), encoded) if len(faces) else vertices
    return Mesh(vertices.cpu().numpy(), faces.cpu().numpy(), (colors * 255).round().byte().cpu().numpy())


def _seeds(grid: _Grid) -> Int[Tensor, " cell"]:
    """Crossed cells, found by bisecting from each block's first corner to other points that lie across the surface."""
    blocks, within = grid.lattice(grid.side - 1, BLOCK), grid.lattice(BLOCK)
    # Besides the next corners there is a point at random, since a thin sheet could lie between their planes.
    draws = torch.randint(len(within), (len(blocks), 1), generator=torch.Generator().manual_seed(0))
    others = blocks[:, None] + torch.cat([BLOCK * grid.steps.expand(len(blocks), 3), within[draws.to(grid.device)]], 1)
    solid = grid.solid(blocks)
    block, other = (solid[:, None] != grid.solid(others)).nonzero(as_tuple=True)
    first, last = grid_places(blocks[block], grid.side), grid_places(others[block, other], grid.side)
    for _ in range(BLOCK.bit_length() - 1):
        middle = (first + last) // 2
        same = (grid.solid(flat_index(middle, grid.side)) == solid[block])[:, None]
        first, last = middle.where(same, first), last.where(same, middle)
    return flat_index(first, grid.side).unique()


def _followed(grid: _Grid, cells: Int[Tensor, " cell"]) -> Int[Tensor, " crossed"]:
    """All the cells of each surface that crosses one of these."""
    sides = torch.stack([(CORNERS[:, axis] == end).nonzero()[:, 0] for end in (0, 1) for axis in range(3)])
    sides, within = sides.to(grid.device), grid.lattice(BLOCK)
    beyond = torch.cat([-grid.steps, grid.steps])
    visited, found = torch.zeros(grid.side**3, dtype=torch.bool, device=grid.device), []
    for done in count(1):
        visited[cells] = True
        solid = grid.solid(cells[:, None] + grid.corners)
        (crossed,) = _mixed(solid).nonzero(as_tuple=True)
        found.append(cells[crossed])
        cells = (found[-1][:, None] + beyond)[_mixed(solid[crossed][:, sides])]
        cells = cells[~visited[cells]].unique()
        if not len(cells):
            break
        if done >= ROUNDS_BY_CELL:
            blocks = flat_index(grid_places(cells, grid.side) // BLOCK * BLOCK, grid.side).unique()
            cells = (blocks[:, None] + within).flatten()
            cells = cells[~visited[cells]]
    return torch.cat(found)


def _mixed(solid: Bool[Tensor, "*batch corner"]) -> Bool[Tensor, "*batch"]:
    return solid.any(-1) & ~solid.all(-1)


def _normals(vertices: Float[Tensor, "vertex 3"], faces: Int[Tensor, "face 3"]) -> Float[Tensor, "vertex 3"]:
    first, second, third = vertices[faces].unbind(1)
    areas = torch.linalg.cross(second - first, third - first).repeat_interleave(3, dim=0)
    return F.normalize(torch.zeros_like(vertices).index_add_(0, faces.flatten(), areas), dim=-1)
