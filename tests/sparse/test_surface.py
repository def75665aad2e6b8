from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import trimesh
from scipy.ndimage import binary_fill_holes
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

from nerfdets_ns.ops.marching_cubes import flat_index, outer_surface
from nerfdets_ns.ops.smoothing import tidied
from nerfdets_ns.sparse.hull import EXTENT
from nerfdets_ns.sparse.surface import extract_mesh

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def mesh_of(density, resolution, device="cpu"):
    """Its colours show the directions that they were asked for."""
    network = SimpleNamespace(
        config=SimpleNamespace(skip_empty=False),
        device=torch.device(device),
        surface_density=2.0,
        smoothing_length=0,
        density=lambda points, _: density(points),
        colors=lambda points, directions, _: directions / 2 + 0.5,
    )
    return extract_mesh(network, None, resolution)


def knobbly(points):
    return (2 + 5 * (0.7 - points.norm(dim=-1)) + 0.7 * (7 * points + 1).sin().prod(-1)).clamp(min=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("resolution", [63, 64])
def test_the_search_finds_the_whole_grids_surface_from_a_share_of_its_points(resolution, device):
    asked = []
    mesh = mesh_of(lambda points: asked.append(len(points)) or knobbly(points), resolution, device)
    axis = torch.linspace(-EXTENT, EXTENT, resolution)
    volume = knobbly(torch.cartesian_prod(axis, axis, axis)).view(resolution, resolution, resolution)
    cells, faces, _, _ = marching_cubes(volume.numpy(), 2, gradient_direction="ascent")
    plain = trimesh.Trimesh(cells * 2 * EXTENT / (resolution - 1) - EXTENT, faces, process=False)
    assert len(mesh.vertices) == len(plain.vertices) and KDTree(plain.vertices).query(mesh.vertices)[0].max() < 1e-4
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).volume == pytest.approx(plain.volume, rel=1e-3)
    assert sum(asked) < 0.15 * resolution**3


@pytest.mark.parametrize("seed", range(3))
def test_noise_gives_closed_surfaces_around_the_filled_solid(seed):
    values = F.pad(torch.randn(14, 14, 14, generator=torch.Generator().manual_seed(seed)) + 1.2, (1,) * 6, value=-1)
    vertices, faces = outer_surface(values, flat_index(torch.cartesian_prod(*[torch.arange(15)] * 3), 16))
    surface = trimesh.Trimesh(vertices, faces, process=False)
    assert surface.is_watertight and surface.is_winding_consistent and surface.volume > 0
    filled = binary_fill_holes(values > 0, np.ones((3, 3, 3)))
    assert filled.sum() > (values > 0).sum()
    assert len(vertices) == sum(np.diff(filled, axis=axis).sum() for axis in range(3))


def test_a_cavity_is_filled_with_all_that_floats_in_it():
    def shell_around_a_ball(points):
        radius = points.norm(dim=-1)
        return (2 + 20 * torch.maximum(0.1 - (radius - 0.8).abs(), 0.3 - radius)).clamp(min=0)

    mesh = mesh_of(shell_around_a_ball, 32)
    assert np.linalg.norm(mesh.vertices, axis=1) == pytest.approx(0.9, abs=0.01)
    assert mesh.colors / 127.5 - 1 == pytest.approx(-mesh.vertices / 0.9, abs=0.1)


@pytest.mark.parametrize("layer", range(20, 24))
def test_a_sheet_one_cell_thick_is_found_wherever_it_lies(layer):
    height = torch.linspace(-EXTENT, EXTENT, 48)[layer]
    mesh = mesh_of(lambda points: 4.0 * ((points[:, 2] - height).abs() < 0.01) * (points.norm(dim=-1) < 0.8), 48)
    surface = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert surface.is_watertight and surface.area > 3.5


def test_tidying_drops_specks_and_ripples_and_keeps_the_size():
    ball, speck = trimesh.creation.icosphere(4), trimesh.creation.icosphere(0, radius=0.01).apply_translation([2, 0, 0])
    rough = ball.vertices * np.random.default_rng(0).normal(1, 0.01, (len(ball.vertices), 1))
    both = speck + trimesh.Trimesh(rough, ball.faces, process=False)
    vertices, faces = tidied(torch.tensor(both.vertices), torch.tensor(both.faces), rounds=30)
    radii = vertices.norm(dim=-1)
    assert faces.tolist() == ball.faces.tolist() and radii.std() < 0.004 and abs(radii.mean() - 1) < 0.003
