import pickle
import re

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from torch.testing import assert_close
from trimesh.visual import ColorVisuals, TextureVisuals
from trimesh.visual.material import PBRMaterial, SimpleMaterial

from nerfdets_ns.geometry.cameras import image_rays, project
from nerfdets_ns.messages import DataError
from nerfdets_ns.synthetic.assets import find_assets
from nerfdets_ns.synthetic.objects import StudioFrames, make_object, object_id
from nerfdets_ns.synthetic.shapes import SHAPES

RED, GREEN, BLUE, WHITE = (200, 0, 0), (0, 200, 0), (0, 0, 200), (200, 200, 200)


def frames_of(obj) -> StudioFrames:
    return obj.shots.frames


def saved(mesh, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    mesh.export(path)
    return path


def hues_at(obj, points):
    """Which channels are lit where points on the plane y = 0 appear, in the view that faces it best."""
    cameras = obj.cameras(obj.shots)
    view = int(cameras.positions[:, 1].argmin())
    columns, rows = project(torch.tensor(points), cameras)[0][view].long().T.numpy()
    return (frames_of(obj).rgba(view)[rows, columns, :3] > 80).tolist()


def hues(*colors):
    return (np.array(colors) > 0).tolist()


def poster():
    """A square that faces a y-up viewer."""
    corners = [[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]
    return trimesh.Trimesh(corners, [[0, 1, 2], [0, 2, 3]], process=False)


def test_an_object_depends_on_its_seed_and_index_alone():
    first, again, other = (frames_of(make_object(seed, 3, size=32)) for seed in (1, 1, 2))
    assert np.array_equal(first.rgba(2), again.rgba(2))
    assert np.array_equal(first.rgba(2), pickle.loads(pickle.dumps(first)).rgba(2))
    assert not np.array_equal(first.rgba(2), other.rgba(2))
    larger = frames_of(make_object(1, 3, views=5, size=64))
    assert np.array_equal(first.model.positions, larger.model.positions)
    assert_close(first.cameras.world_from_camera[:5], larger.cameras.world_from_camera)


def test_ids_are_a_category_and_digits_and_never_repeat():
    ids = {object_id(seed, index) for seed in (0, 1, 11) for index in range(120)}
    assert len(ids) == 360
    assert {re.sub(r"_\d+$", "", name) for name in ids} == set(SHAPES)
    assert make_object(11, 7).id == object_id(11, 7)


def test_cameras_face_the_origin_from_above_without_roll():
    cameras = make_object(0, 0, views=500).shots.stored_cameras
    assert_close(cameras.positions, -4.0311 * cameras.world_from_camera[:, :3, 2], atol=1e-4, rtol=0)
    assert cameras.world_from_camera[:, 2, 0].abs().max() < 1e-9
    assert cameras.positions[:, 2].min() >= 0.5
    assert cameras.intrinsics[0, 0, 0] == pytest.approx(1111.11 / 4, abs=0.01)


@pytest.mark.parametrize("index", range(2 * len(SHAPES)))
def test_shapes_reach_the_cube_and_alpha_agrees_with_depth(index):
    frames = frames_of(make_object(0, index, views=1, size=64))
    assert abs(frames.model.positions).max() == pytest.approx(0.99)
    alpha, depth = frames.rgba(0)[..., 3], frames.depth(0)
    assert (alpha[depth > 0] > 0).all()
    assert (depth[alpha == 255] > 0).all()
    assert alpha.sum() / 255 == pytest.approx((depth > 0).sum(), rel=0.05, abs=12)
    assert ((alpha > 0) & (alpha < 255)).any()


@pytest.mark.parametrize("suffix", ["glb", "obj", "ply", "STL", "off"])
def test_depth_unprojects_onto_the_mesh_once_it_is_centred_and_z_up(tmp_path, suffix):
    tall = trimesh.creation.box([20, 60, 40]).apply_translation([100, 5, -30])
    obj = make_object(0, 0, views=3, size=48, assets=[saved(tall, tmp_path / f"tall.{suffix}")])
    depth = torch.from_numpy(np.stack([frames_of(obj).depth(view) for view in range(3)])).reshape(-1, 1)
    points = image_rays(obj.cameras(obj.shots)).at(depth)[depth > 0]
    assert len(points) > 500
    assert (points.abs() - torch.tensor([0.33, 0.66, 0.99])).amax(1).abs().max() < 1e-4


@pytest.mark.parametrize("suffix", ["glb", "gltf", "obj"])
def test_a_texture_appears_upright_and_unmirrored(tmp_path, suffix):
    mesh, quarters = poster(), np.array([[RED, GREEN], [BLUE, WHITE]], np.uint8).repeat(8, 0).repeat(8, 1)
    material = SimpleMaterial(Image.fromarray(quarters), diffuse=(255, 255, 255))
    mesh.visual = TextureVisuals(uv=mesh.vertices[:, :2] / 2 + 0.5, material=material)
    obj = make_object(0, 0, size=48, assets=[saved(mesh, tmp_path / f"poster.{suffix}")])
    assert hues_at(obj, [[x, 0, z] for z in (0.5, -0.5) for x in (-0.5, 0.5)]) == hues(RED, GREEN, BLUE, WHITE)


def test_the_parts_of_a_scene_keep_their_places_and_colours(tmp_path):
    by_vertex, by_face, by_material = poster(), poster(), poster()
    by_vertex.visual = ColorVisuals(by_vertex, vertex_colors=RED)
    by_face.visual = ColorVisuals(by_face, face_colors=GREEN)
    by_material.visual = TextureVisuals(material=PBRMaterial(baseColorFactor=(*BLUE, 255)))
    scene = trimesh.Scene()
    for x, part in zip((0, 2, 4), (by_vertex, by_face, by_material), strict=True):
        scene.add_geometry(part, transform=trimesh.transformations.translation_matrix([x, 0, 0]))
    obj = make_object(0, 0, size=48, assets=[saved(scene, tmp_path / "row.glb")])
    assert hues_at(obj, [[x, 0, 0] for x in (-0.66, 0, 0.66)]) == hues(RED, GREEN, BLUE)


def test_alpha_is_straight(tmp_path):
    rgba = frames_of(make_object(0, 0, size=48, assets=[saved(poster(), tmp_path / "poster.ply")])).rgba(0)
    assert len(np.unique(rgba[..., 3])) > 2
    assert np.ptp(rgba[rgba[..., 3] > 0, :3]) <= 1


def test_later_laps_vary_a_scan(test_data):
    assets = [test_data / "ycb/box/cracker_box.glb"]
    first, other_seed, later = (make_object(*key, assets=assets) for key in ((0, 0), (1, 0), (0, 1)))
    assert first.id == "box_cracker_box_00000"
    scan, same, changed = (frames_of(obj).model for obj in (first, other_seed, later))
    assert np.array_equal(scan.positions, same.positions)
    assert not np.allclose(scan.positions, changed.positions, atol=0.05)
    assert not np.array_equal(scan.pictures[0], changed.pictures[0])
    assert abs(changed.positions).max() == pytest.approx(0.99)


def test_meshes_are_found_at_any_depth_and_in_any_case(tmp_path):
    with pytest.raises(DataError, match="no meshes"):
        find_assets(tmp_path)
    (tmp_path / "a/b.obj").mkdir(parents=True)
    for name in ("a/b.obj/c.GLB", "a/._d.ply", "a/d.mtl", "e.stl"):
        (tmp_path / name).touch()
    assert find_assets(tmp_path) == [tmp_path / "a/b.obj/c.GLB", tmp_path / "e.stl"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cut.glb", "glTF"),
        ("empty.stl", ""),
        ("points.obj", "v 0 0 0\nv 1 0 0\n"),
        ("line.obj", "v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n"),
        ("nan.obj", "v 0 0 0\nv 1 0 0\nv nan 1 0\nf 1 2 3\n"),
    ],
)
def test_a_mesh_with_nothing_to_show_is_named(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(DataError, match=name):
        make_object(0, 0, assets=[tmp_path / name])
