"""A ball, far from the origin of a tilted world in small units, and off the centre of every photo."""

import json

import cv2
import numpy as np
import OpenEXR
import pytest
import torch
import trimesh
from numpy.testing import assert_allclose

import nerfdets_ns
from nerfdets_ns.data.objects import choose_views, sized_by_depth
from nerfdets_ns.formats.images import read_color, write_image
from nerfdets_ns.formats.layouts import open_objects
from nerfdets_ns.formats.meshes import Mesh, read_mesh, write_mesh
from nerfdets_ns.formats.splats import read_splats
from nerfdets_ns.formats.transforms import read_transforms
from nerfdets_ns.geometry.boxes import moved
from nerfdets_ns.geometry.cameras import Rays, project
from nerfdets_ns.jobs.reconstruct_arrays import reconstruct_arrays
from nerfdets_ns.messages import DataError
from nerfdets_ns.sparse.config import FineTuning
from nerfdets_ns.sparse.framing import frame_object
from nerfdets_ns.sparse.images import render_rays
from nerfdets_ns.sparse.reconstruction import reconstruct_object
from nerfdets_ns.sparse.storage import load_network
from tests.formats import spheres
from tests.formats.writers import edit_json, put, rigid

WORLD, RADIUS = rigid([40, -70, 10], [9e4, -3e4, 2e5]), 3000
CENTER, RGB = WORLD[:3, 3], (200, 60, 20)
LENS = np.array([[70.0, 0, 46], [0, 72, 35], [0, 0, 1]])
OPENGL = [1, -1, -1, 1]


def pose(index):
    return WORLD @ (spheres.pose(index, (4 + index % 3) * RADIUS) * OPENGL) @ rigid([0, 9 - 6 * (index % 4), 0], 0)


POSES = np.array([pose(index) for index in range(5)])


def depth(pose, size=(96, 72)):
    u, v = np.meshgrid(*(np.arange(side) + 0.5 for side in size))
    rays, origin = np.dstack([u, v, np.ones_like(u)]) @ np.linalg.inv(LENS).T @ pose[:3, :3].T, pose[:3, 3] - CENTER
    a, b = (rays**2).sum(-1), rays @ origin
    discriminant = b**2 - a * (origin @ origin - RADIUS**2)
    return np.where(discriminant > 0, (-b - np.sqrt(discriminant.clip(0))) / a, 0)


def photo(ball):
    wall = np.random.default_rng(0).integers(120, 160, (*ball.shape, 3))
    return np.where(ball[..., None], RGB, wall).astype(np.uint8)


def write_ball(folder, poses=POSES, outline="mask", with_depth=False):
    """The second photo is upright, and the others lie flat."""
    frames = []
    for index, each in enumerate(poses):
        width, height = (80, 90) if index == 1 else (96, 72)
        ranges = depth(each, (width, height))
        ball, alpha = ranges > 0, 255 * (ranges > 0).astype(np.uint8)
        frame = {"file_path": f"{index}.png", "transform_matrix": (each * OPENGL).tolist(), "w": width, "h": height}
        write_image(folder / f"{index}.png", np.dstack([photo(ball), alpha]) if outline == "alpha" else photo(ball))
        if outline == "mask":
            frame["mask_path"] = put(folder / f"mask {index}.png", alpha).name
        if with_depth:
            np.save(folder / f"{index}.npy", np.where(ball, ranges, 9 * RADIUS))
            frame["depth_file_path"] = f"{index}.npy"
        frames.append(frame)
    keys = {"fl_x": 70, "fl_y": 72, "cx": 46, "cy": 35, "depth_unit_scale_factor": 1}
    put(folder / "transforms.json", keys | {"frames": frames})
    return folder


def opened(folder):
    return open_objects(folder, captures=True).entries[0].open()


def assert_is_the_ball(vertices):
    """The small network fills the silhouettes, which it grows by a fifth."""
    radii = np.linalg.norm(vertices - CENTER, axis=1) / RADIUS
    assert radii.min() > 1 and np.median(radii) < 1.4


def assert_shows_the_ball(image, ranges, truth):
    assert image.shape[:2] == ranges.shape == truth.shape
    assert image.any(-1)[truth > 0].all() and (ranges > 0).sum() < 2 * (truth > 0).sum()
    assert np.median(abs(ranges - truth)[truth > 0]) < 0.4 * RADIUS


@pytest.mark.parametrize("outline", ["mask", "alpha", None])
def test_the_network_sees_the_ball_as_in_training(tmp_path, caplog, outline):
    obj, views = frame_object(opened(write_ball(tmp_path, outline=outline)), [0, 1, 2], 64)
    assert ("GrabCut" in caplog.text) == (outline is None)
    assert_allclose(obj.data_from_object[:3, 3], CENTER, atol=0.05 * RADIUS)
    assert 0.85 < obj.scale * RADIUS <= 1 and obj.up @ WORLD[:3, 2] > 0.98
    assert_allclose(project(torch.zeros(1, 3), views.cameras)[0], 32, atol=1e-3)
    assert_allclose(views.cameras.world_from_camera[:, 2, 0], 0, atol=0.01)
    # At any distance, the unit ball has the radius that it has in OmniObject3D: 0.356 of the side.
    assert_allclose((views.alpha.sum((1, 2)) / 255 / np.pi).sqrt(), 0.356 * 64 * obj.scale * RADIUS, rtol=0.03)
    assert views.images[:, :, 32, 32].tolist() == [list(RGB)] * 3 and not views.images[:, :, :4].any()


@pytest.mark.parametrize(
    ("poses", "inputs", "with_depth"),
    [
        ([WORLD @ rigid([90, 0, turn], [0, side * RADIUS, 0]) for turn, side in ((0, 4), (180, -6))], [0, 1], False),
        ([WORLD @ rigid([90, 0, 0], [0, side * RADIUS, 0]) for side in (3, 6)], [0, 1], False),
        (POSES, [0], False),
        (POSES[:1], [0], True),
    ],
    ids=["facing each other", "one behind the other", "by the other cameras", "by depth"],
)
def test_the_ball_is_found_where_no_silhouettes_cross(tmp_path, poses, inputs, with_depth):
    obj, _ = frame_object(opened(write_ball(tmp_path, poses, with_depth=with_depth)), inputs, 32)
    assert_allclose(obj.data_from_object[:3, 3], CENTER, atol=0.35 * RADIUS)
    assert obj.scale * RADIUS == pytest.approx(0.93, abs=0.12)


def test_results_are_in_the_captures_frame_and_score(tmp_path, weights):
    data = write_ball(tmp_path / "données/ma balle", with_depth=True).parent
    (folder,) = nerfdets_ns.reconstruct(data, tmp_path / "out", weights, turntable_frames=0).values()
    names = json.loads((folder / "views.json").read_text())
    assert {path.stem for path in folder.glob("inputs/*")} == set(names["inputs"]) and len(names["targets"]) == 2
    for name in names["targets"]:
        ranges = OpenEXR.File(str(folder / f"depths/{name}_depth.exr"), separate_channels=True).channels()["R"].pixels
        truth = depth(POSES[int(name)], (80, 90) if name == "1" else (96, 72))
        assert_shows_the_ball(read_color(folder / f"images/{name}.png"), ranges, truth)
    assert_is_the_ball(read_mesh(folder / "mesh.ply").vertices)
    assert_is_the_ball(read_splats(folder / "splats.ply").centers)
    assert sized_by_depth(opened(data)).scale * RADIUS == pytest.approx(1, abs=0.05)

    for name in names["targets"]:
        ball = read_color(data / f"ma balle/mask {name}.png") > 0
        write_image(folder / f"images/{name}.png", (ball * RGB).astype(np.uint8))
    sphere = trimesh.creation.icosphere(radius=1.05 * RADIUS)
    write_mesh(folder / "mesh.ply", Mesh(sphere.vertices + CENTER, sphere.faces))
    scores = nerfdets_ns.score(data, tmp_path / "out")
    assert scores["psnr_3view"] == 100 and scores["chamfer"] == pytest.approx(0.05, abs=0.01)


def test_nerfstudio_reads_the_renders_as_a_data_set_in_the_captures_frame(tmp_path, weights):
    from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
    from nerfstudio.data.datasets.base_dataset import InputDataset

    options = {"turntable_frames": 0, "dataset": True, "dataset_views": 12, "dataset_size": 32}
    (folder,) = nerfdets_ns.reconstruct(write_ball(tmp_path / "ball"), tmp_path / "out", weights, **options).values()
    outputs = NerfstudioDataParserConfig(data=folder / "dataset").setup().get_dataparser_outputs("train")
    cloud = read_mesh(folder / "dataset" / read_transforms(folder / "dataset/transforms.json").ply_file_path)
    assert_is_the_ball(cloud.vertices)
    assert cloud.colors is not None and len(outputs.cameras) == 11
    assert outputs.dataparser_transform[2, :3] @ torch.tensor(WORLD[:3, 2]).float() > 0.98
    assert outputs.cameras.camera_to_worlds[:, 2, 3].min() < -0.8  # Some look from below.

    result = reconstruct_object(load_network(weights), opened(tmp_path / "ball"), None, FineTuning())
    parsed_from_data = torch.cat([outputs.dataparser_scale * outputs.dataparser_transform, torch.eye(4)[3:]])
    cube_from_parsed = (parsed_from_data.double() @ result.obj.data_from_object).inverse().float()
    for index in (0, 5, 10):
        parsed, image = outputs.cameras.generate_rays(index).flatten(), InputDataset(outputs).get_image_float32(index)
        rays = Rays(moved(parsed.origins, cube_from_parsed), parsed.directions @ cube_from_parsed[:3, :3].T)
        color, _, opacity = render_rays(result.network, result.encoded, rays)
        straight, alpha = image.flatten(0, 1).split([3, 1], dim=-1)
        assert (straight * alpha - color).abs().mean() < 0.003 and (alpha[:, 0] - opacity).abs().mean() < 0.003


def test_a_lone_large_photo_is_rendered_at_its_own_size(tmp_path, weights, caplog):
    data = write_ball(tmp_path / "ball", POSES[:1])
    larger = {"fl_x": 1400, "fl_y": 1440, "cx": 920, "cy": 700, "w": 1920, "h": 1440}
    edit_json(data / "transforms.json", lambda content: content["frames"][0].update(larger))
    (folder,) = nerfdets_ns.reconstruct(data, tmp_path / "out", weights, turntable_frames=0).values()
    image, ball = read_color(folder / "images/0.png"), depth(POSES[0]) > 0
    shown = cv2.resize(image, (96, 72)).any(-1)
    assert image.shape == (1440, 1920, 3) and shown[ball].all() and shown.sum() < 2 * ball.sum()
    assert "2 units across" in caplog.text
    assert trimesh.load(folder / "mesh.ply", process=False).bounding_box_oriented.primitive.extents == pytest.approx(
        [2.2] * 3, abs=0.3
    )


def test_a_long_captures_inputs_lie_all_around(tmp_path):
    path = write_ball(tmp_path, POSES[:1]) / "transforms.json"
    circle = [WORLD @ rigid([0, 0, 4 * step], 0) @ spheres.pose(0) for step in range(90)]
    frames = [{"file_path": "0.png", "transform_matrix": each.tolist(), "w": 96, "h": 72} for each in circle]
    edit_json(path, lambda content: content.update(frames=frames))
    assert choose_views(opened(tmp_path), 2).inputs == [0, 45]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda frame: frame.update(transform_matrix=(np.array(frame["transform_matrix"]) * OPENGL).tolist()),
            "OpenGL",
        ),
        (lambda frame: frame.update(mask_path="black.png"), "mask or alpha of 0 is empty"),
        (lambda frame: frame.update(file_path="black.png", mask_path=None), r"black\.png: no object"),
    ],
)
def test_photos_that_show_no_object_are_explained(tmp_path, spoil, message):
    put(tmp_path / "black.png", np.zeros((72, 96), np.uint8))
    edit_json(write_ball(tmp_path) / "transforms.json", lambda content: list(map(spoil, content["frames"])))
    with pytest.raises(DataError, match=message):
        frame_object(opened(tmp_path), [0, 2], 32)


def test_labelled_captures_are_rooms(rooms, weights, tmp_path):
    with pytest.raises(DataError, match=r"holds rooms.*without boxes\.json"):
        nerfdets_ns.reconstruct(rooms, tmp_path, weights)


def arrays():
    balls = [depth(each) > 0 for each in POSES[:3]]
    return {"images": list(map(photo, balls)), "intrinsics": LENS, "world_from_camera": POSES[:3], "masks": balls}


def test_arrays_give_new_views_and_a_mesh_in_their_own_frame(weights):
    ball = reconstruct_arrays(**arrays(), weights=weights, fine_tune=1)
    for image, ranges, each in zip(*ball.render(LENS, POSES[3:], width=96, height=72), POSES[3:], strict=True):
        assert_shows_the_ball(image, ranges, depth(each))
    assert_is_the_ball(vertices := ball.mesh().vertices)
    assert_is_the_ball(ball.splats().centers)
    rgba = np.stack([np.dstack([photo(mask), 255 * mask.astype(np.uint8)]) for mask in arrays()["masks"]])
    assert_allclose(reconstruct_arrays(rgba, LENS, POSES[:3], weights, fine_tune=1).mesh().vertices, vertices)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": []}, "no images"),
        ({"images": np.zeros((3, 3, 72, 96), np.uint8)}, "height x width x 3"),
        ({"images": np.zeros((3, 72, 96, 3))}, "float64.*uint8"),
        ({"masks": np.ones((3, 96, 72))}, r"masks.*\(72, 96\)"),
        ({"intrinsics": np.eye(4)}, "3 x 3"),
        ({"intrinsics": LENS.T}, "fx, 0, cx"),
        ({"world_from_camera": POSES[0]}, "views x 4 x 4"),
        ({"world_from_camera": POSES}, "3 images but 5 poses"),
        ({"world_from_camera": 2 * POSES[:3]}, "rotation"),
    ],
)
def test_arrays_of_the_wrong_shape_are_explained(weights, change, message):
    with pytest.raises(DataError, match=message):
        reconstruct_arrays(**arrays() | change, weights=weights)
