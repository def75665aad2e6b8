import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose

from nerfdets_ns.formats.meshes import NO_FACES, Mesh, read_mesh, write_mesh
from nerfdets_ns.messages import DataError

VERTICES = np.array([[0.0, 0, 0], [1, 0, 0], [0, 2, 3]])
COLORS = np.array([[255, 128, 0]] * 3, np.uint8)
TRIANGLE = Mesh(VERTICES, np.array([[0, 1, 2]]), COLORS)


@pytest.mark.parametrize("suffix", [".ply", ".glb"])
@pytest.mark.parametrize("mesh", [TRIANGLE, Mesh(VERTICES, NO_FACES), Mesh(VERTICES[:0], NO_FACES)])
def test_a_mesh_survives_writing(tmp_path, suffix, mesh):
    write_mesh(tmp_path / f"mesh{suffix}", mesh)
    np.testing.assert_equal(vars(read_mesh(tmp_path / f"mesh{suffix}")), vars(mesh))


def test_other_programs_see_a_glb_with_y_up_and_linear_colours(tmp_path):
    write_mesh(tmp_path / "mesh.glb", TRIANGLE)
    (seen,) = trimesh.load(tmp_path / "mesh.glb").dump()
    assert_allclose(seen.vertices[2], [0, 3, -2])
    assert seen.visual.vertex_colors[0].tolist() == [255, 56, 0, 255]


@pytest.mark.parametrize("suffix", [".ply", ".glb"])
@pytest.mark.parametrize("length", [0, 40, -9])
def test_a_cut_file_is_named(tmp_path, suffix, length):
    write_mesh(path := tmp_path / f"mesh{suffix}", TRIANGLE)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(DataError, match=path.name):
        read_mesh(path)


@pytest.mark.parametrize("mesh", [Mesh(VERTICES * np.nan, NO_FACES), Mesh(VERTICES, np.array([[0, 1, 7]]))])
def test_impossible_geometry_is_refused(tmp_path, mesh):
    write_mesh(tmp_path / "mesh.ply", mesh)
    with pytest.raises(DataError, match=r"mesh\.ply"):
        read_mesh(tmp_path / "mesh.ply")
