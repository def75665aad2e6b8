import json
import pickle
import shutil
from unicodedata import normalize

import numpy as np
import pytest
import torch
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from nerfdets_ns.data.objects import true_surface
from nerfdets_ns.formats.layouts import holds_objects, open_objects, open_scenes
from nerfdets_ns.formats.meshes import write_points
from nerfdets_ns.formats.object_renders import write_object
from nerfdets_ns.geometry.cameras import rays_through
from nerfdets_ns.messages import DataError
from nerfdets_ns.metrics.surfaces import chamfer, surface_points
from tests.formats import spheres as s
from tests.formats.writers import edit_json, put, write_transforms


def test_the_sample_gives_its_known_cameras_and_surface_points(test_data):
    root = test_data / "omniobject3d-sample"
    for folder, known in json.loads((root / "expected.json").read_text()).items():
        obj = s.only_object(root / folder)
        poses = {}
        for shots in filter(None, (obj.shots, obj.test_shots)):
            cameras = shots.stored_cameras
            assert (cameras.width, cameras.height) == (known["width"], known["height"])
            assert_allclose(cameras.intrinsics[0], known["intrinsics"], atol=1e-4)
            poses.update(zip(shots.names, cameras.world_from_camera, strict=True))
        for name, pose in known["world_from_camera"].items():
            assert_allclose(poses[name], pose, atol=1e-6)
        shots = obj.shots
        depths = [shots.frames.depth(index) for index in range(len(shots.names))]
        for (name, x, y), point in zip(known.get("surface_pixels", []), known.get("surface_points", []), strict=True):
            view = shots.names.index(name)
            if depths[view] is None:  # The challenge's inputs have none.
                continue
            ray = rays_through(torch.tensor([[x, y]]).double() + 0.5, torch.tensor([view]), shots.stored_cameras)
            assert_allclose(ray.at(torch.tensor([[depths[view][y, x]]]))[0, 0], point, atol=0.003)


@pytest.mark.parametrize(
    ("write", "place"),
    [
        (s.write_100, "blender_renders/toy_train/toy_train_007"),
        (s.write_100, "download/raw/blender_renders/toy_train_007"),
        (s.write_24, "blender_renders_24_views/img/toy_train/toy_train_007"),
        (s.write_24, "blender_renders_24_views/img/toy_train_007"),
    ],
)
def test_every_folder_on_the_way_gives_the_same_object(tmp_path, write, place):
    folder = write(tmp_path / place)
    put(folder.parent / "toy_train.tar.gz", b"")
    transforms = next(folder.rglob("transforms.json"))
    for path in (transforms, *(above for above in transforms.parents if above.is_relative_to(tmp_path))):
        dataset = open_objects(path)
        (entry,) = dataset.entries
        assert (entry.id, entry.category, entry.folder, dataset.problems) == ("toy_train_007", "toy_train", folder, ())
        assert holds_objects(path) and len(pickle.loads(pickle.dumps(entry.open())).shots.names) == 2
        with pytest.raises(DataError, match=r"objects.*sparse-pixelnerf.*reconstruct"):
            open_scenes(path)


def test_rooms_are_not_taken_for_objects(tmp_path):
    edit_json(write_transforms(tmp_path, "room_001") / "transforms.json", lambda file: file.update(camera_angle_x=1))
    assert not holds_objects(tmp_path) and not holds_objects(tmp_path / "absent") and open_scenes(tmp_path)
    with pytest.raises(DataError, match=r"rooms.*detect"):
        open_objects(tmp_path)


def test_the_24_view_release_is_scaled_to_the_unit_cube(tmp_path):
    obj = s.only_object(s.write_24(tmp_path / "cup_001"))
    assert_allclose(obj.cameras(obj.shots).positions.norm(dim=1), 2.97, atol=1e-5)
    assert obj.shots.names == ("000", "001") and true_surface(obj) is None


def test_the_100_view_release_is_preferred_and_ids_are_unique(tmp_path):
    s.write_24(tmp_path / "blender_renders_24_views/img/cup_001")
    s.write_100(tmp_path / "blender_renders/cup/cup_001")
    s.write_100(tmp_path / "blender_renders/cup_001")
    release, copies = open_objects(tmp_path).problems
    assert s.only_object(tmp_path).scale == 1 and "24-view" in release and "cup_001" in copies


@pytest.mark.parametrize("lost", ["render", "render/images", "render/transforms.json"])
def test_an_incomplete_object_is_named_and_the_others_load(tmp_path, lost):
    s.write_100(tmp_path / "cup/cup_001")
    (s.write_100(tmp_path / "cup/cup_002") / lost).rename(tmp_path / ".lost")
    (problem,) = open_objects(tmp_path).problems
    assert "cup_002" in problem and s.only_object(tmp_path).id == "cup_001"
    with pytest.raises(DataError, match="complete"):
        open_objects(tmp_path / "cup/cup_002")


def test_a_missing_file_costs_only_its_frame(tmp_path):
    folder = s.write_100(tmp_path / "cup_001", range(3))
    (folder / "render/images/r_0.png").unlink()
    (folder / "render/depths/r_2_depth.exr").unlink()
    obj = s.only_object(folder)
    assert obj.shots.names == ("r_1", "r_2") and "r_0" in obj.problems[0] and "r_2" in obj.problems[1]
    assert_allclose(obj.shots.stored_cameras.positions[0], s.pose(1)[:3, 3])


@pytest.mark.parametrize("spelling", ["/home/someone/images/r_0", "C:\\renders\\r_0.png", "../../r_0"])
def test_only_the_last_part_of_a_frames_path_counts(tmp_path, spelling):
    folder = s.write_100(tmp_path / "cup_001")
    edit_json(folder / "render/transforms.json", lambda file: file["frames"][0].update(file_path=spelling))
    assert s.only_object(folder).shots.names == ("r_0", "r_1")


@pytest.mark.parametrize("write", [s.write_100, s.write_24])
def test_an_object_is_read_as_people_save_it(tmp_path, write):
    folder = write(tmp_path / "Mes données [été]/théière 1")
    before, transforms = s.only_object(folder).shots.frames, next(folder.rglob("transforms.json"))
    image, depth, exif = before.image_paths[0], before.depth_paths[0], Image.Exif()
    exif[0x0112] = 6
    block = np.pad(np.full((8, 8), 100, np.uint8), [(8, s.HEIGHT - 16), (8, s.WIDTH - 16)])
    Image.fromarray(block).save(image.with_name(normalize("NFD", "Été 0.JPG")), exif=exif)
    if depth:
        depth.rename(depth.with_name(normalize("NFD", "Été 0_depth.exr")))
    edit_json(transforms, lambda file: file["frames"][0].update(file_path="images\\été 0"))
    put(transforms, "\ufeff" + transforms.read_text().replace(",", ",\r\n"))
    for path in list(tmp_path.rglob("*")):
        put(path.with_name(f"._{path.name}"), b"\0")
        put(path.with_name(".DS_Store"), b"\0")
    obj = s.only_object(tmp_path)
    assert (obj.id, obj.shots.names[0], obj.problems) == ("théière 1", "été 0", ())
    assert_array_equal(obj.shots.frames.rgba(0), np.dstack([block, block, block, 255 * (block > 0)]))
    if depth:
        assert_allclose(obj.shots.frames.depth(0), s.depth(0), atol=0.002)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.update(camera_angle_x=39.6), "radians"),
        (lambda file: file.pop("camera_angle_x"), "camera_angle_x"),
        (lambda file: file.update(frames=[]), "empty"),
        (lambda file: file["frames"][0].update(file_path="r_1"), "of its own"),
        (lambda file: file["frames"][0].update(transform_matrix=[]), "rows"),
    ],
)
def test_faulty_cameras_are_explained(tmp_path, change, message):
    edit_json(s.write_100(tmp_path / "cup_001") / "render/transforms.json", change)
    with pytest.raises(DataError, match=rf"transforms\.json.*{message}"):
        s.only_object(tmp_path)


@pytest.mark.parametrize(("count", "val"), [(2, 1), (5, None), (6, 3)])
def test_the_split_leaves_at_least_half_to_train_on(tmp_path, count, val):
    for number in range(count):
        s.write_100(tmp_path / f"cup_{2 * number:03}", [0], with_depth=False)
    dataset = open_objects(tmp_path)
    assert len(dataset.select("train")) >= count / 2 and len(dataset.select("val")) in ({val} if val else {1, 2})
    if count == 6:
        assert [entry.split for entry in dataset.entries] == 3 * ["val"] + 3 * ["train"] and not dataset.problems
    else:
        assert "a tenth" in dataset.problems[0]


def test_the_challenges_cameras_do_not_depend_on_its_truth(tmp_path):
    root = s.write_challenge(tmp_path)
    (entry,) = open_objects(root).entries
    before = entry.open()
    assert (entry.split, entry.category, entry.labelled, before.shots.names) == ("test", "", True, ("r_0", "r_1"))
    assert before.test_shots.names == s.only_object(root / "test").shots.names and before.test_shots.frames.has_depth
    shutil.rmtree(root / "test/obj_000/render/images")
    (entry,) = open_objects(root / "train").entries
    after = entry.open().test_shots
    assert not entry.labelled and after.frames is None
    assert_array_equal(after.stored_cameras.world_from_camera, before.test_shots.stored_cameras.world_from_camera)
    assert_array_equal(after.stored_cameras.intrinsics, before.test_shots.stored_cameras.intrinsics)


def test_a_written_object_reads_back_the_same(tmp_path):
    first = s.only_object(s.write_100(tmp_path / "cup_001"))
    write_object(tmp_path / "cup_002", first)
    a, b = first.shots, s.only_object(tmp_path / "cup_002").shots
    assert_allclose(a.stored_cameras.intrinsics, b.stored_cameras.intrinsics)
    assert_allclose(a.stored_cameras.world_from_camera, b.stored_cameras.world_from_camera)
    assert_array_equal(a.frames.rgba(1), b.frames.rgba(1))
    assert_array_equal(a.frames.depth(1), b.frames.depth(1))


@pytest.mark.parametrize("category", ["", "cup/"])
def test_the_best_surface_beside_the_renders_is_used(tmp_path, category):
    folder = s.write_100(tmp_path / f"blender_renders/{category}cup_001")
    for size, y in ((1024, 10), (16384, 20)):
        write_points(
            tmp_path / f"point_clouds/ply_files/{size}/{category}cup_001/pcd_{size}.ply", np.array([[1, y, 5]])
        )
    assert_allclose(true_surface(s.only_object(folder)), [[0.02, -0.1, 0.4]])
    put(tmp_path / f"raw_scans/{category}cup_001/Scan/Scan.obj", "mtllib a.mtl\nv 0 5 0\nv 9 5 0\nv 0 5 9\nf 1 2 3\n")
    points = true_surface(s.only_object(folder))
    assert len(points) > 50 and np.allclose(points[:, 2], 0.1) and (points[:, 1] <= 0).all()


def test_a_real_scan_lies_on_its_depth_maps(tmp_path, test_data):
    place = "blender_renders/container/container_001"
    known = json.loads((test_data / "omniobject3d-sample/expected.json").read_text())[f"{place}/render"]
    shutil.copytree(test_data / "omniobject3d-sample" / place, tmp_path / place)
    mesh = trimesh.load(next((test_data / "ycb").rglob(known["mesh"].removesuffix(".glb") + ".glb")), force="mesh")
    scan = trimesh.Trimesh(1000 * mesh.vertices, mesh.faces, process=False)
    put(tmp_path / "raw_scans/container/container_001/Scan/Scan.obj", scan.export(file_type="obj"))
    points = true_surface(s.only_object(tmp_path))
    assert np.linalg.norm(points - np.array(known["surface_points"])[:, None], axis=-1).min(axis=1).max() < 0.015
    sampled = surface_points(known["scale"] * scan.vertices[:, [0, 2, 1]] * [1, -1, 1], scan.faces)
    assert len(points) == pytest.approx(len(sampled), rel=0.15) and chamfer(points, sampled)["chamfer"] < 0.006
