"""Nerfstudio's own data managers on our dataparsers. Their models need CUDA or a download."""

import json
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from nerfstudio.data.datamanagers.base_datamanager import VanillaDataManagerConfig
from nerfstudio.data.datamanagers.full_images_datamanager import FullImageDatamanagerConfig
from numpy.testing import assert_allclose

from nerfdets_ns.dataparsers.objects import OmniObject3DDataParserConfig
from nerfdets_ns.dataparsers.rooms import ARKitScenesDataParserConfig, CapturesDataParserConfig, ScanNetDataParserConfig
from nerfdets_ns.formats.meshes import write_points
from nerfdets_ns.messages import DataError
from tests.formats import spheres
from tests.formats import writers as w

LAYOUTS = {
    "sens": (w.write_raw, ScanNetDataParserConfig),
    "export": (w.write_export, ScanNetDataParserConfig),
    "posed": (w.write_posed, ScanNetDataParserConfig),
    "sideways video": (partial(w.write_video, turns=1), ARKitScenesDataParserConfig),
    "capture": (w.write_transforms, CapturesDataParserConfig),
}
STEP = 6


@pytest.fixture(autouse=True)
def _telling_colours(monkeypatch):
    """Red tells the frame, green the column and blue the row."""

    def color(frame, size=(w.WIDTH, w.HEIGHT)):
        row, column = np.indices(size[::-1])
        return np.dstack([np.full_like(row, 20 * frame), 30 + STEP * column, 30 + STEP * row]).astype(np.uint8)

    monkeypatch.setattr(w, "color", color)


def ray_manager(parser):
    """nerfacto's ParallelDataManager draws the same batches, in a process of its own."""
    return VanillaDataManagerConfig(dataparser=parser, train_num_rays_per_batch=512, eval_num_rays_per_batch=64).setup()


def to_data(points, outputs, tmp_path):
    """By the file that a run saves."""
    outputs.save_dataparser_transform(tmp_path / "run/dataparser_transforms.json")
    saved = json.loads((tmp_path / "run/dataparser_transforms.json").read_text())
    transform = np.array(saved["transform"])
    assert_allclose(transform, outputs.dataparser_transform, atol=1e-5)
    assert_allclose(transform[:, :3] @ transform[:, :3].T, np.eye(3), atol=1e-6)
    assert saved["scale"] == outputs.dataparser_scale
    return (points.double().numpy() / saved["scale"] - transform[:, 3]) @ transform[:, :3]


def assert_seen_as(points, colors, tolerance, bias=0.2):
    """Each point projects to the pixel, in the frame, that its colour tells. Gives those frames, and the depths."""
    colors = colors.double().numpy()
    frames = (colors[:, 0] / 20).round().astype(int)
    local = np.einsum("pi,pij->pj", points - w.POSES[frames, :3, 3], w.POSES[frames, :3, :3])
    pixels = (local @ w.INTRINSICS.T)[:, :2] / local[:, 2:]
    error = pixels - (colors[:, 1:] - 30) / STEP
    # JPEG blurs single colours, but has no bias that could hide half a pixel.
    assert np.abs(error).max() < tolerance and np.abs(error.mean(0)).max() < bias and local[:, 2].min() > 0
    return frames, local[:, 2]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rays_pass_through_their_pixels_and_frames_are_split(layout, tmp_path):
    write, config = LAYOUTS[layout]
    manager = ray_manager(config(data=write(tmp_path / "data")))
    outputs = pickle.loads(pickle.dumps(manager.train_dataparser_outputs))
    for (rays, batch), expected in [(manager.next_train(0), set(range(12)) - {5}), (manager.next_eval(0), {5})]:
        points = to_data(rays.origins + 2 * rays.directions, outputs, tmp_path)
        assert set(assert_seen_as(points, 255 * batch["image"], 1.5)[0]) == expected


@pytest.mark.parametrize("layout", LAYOUTS)
def test_splatfacto_gets_whole_images_and_seeds_on_the_training_depth(layout, tmp_path):
    write, config = LAYOUTS[layout]
    manager = FullImageDatamanagerConfig(dataparser=config(data=write(tmp_path / "data"))).setup()
    camera, batch = manager.next_train(0)
    assert batch["image"].shape == (camera.height.item(), camera.width.item(), 3) == (w.HEIGHT, w.WIDTH, 3)
    outputs = manager.train_dataparser_outputs
    points, colors = outputs.metadata["points3D_xyz"], outputs.metadata["points3D_rgb"]
    assert (points.dtype, colors.dtype, len(points)) == (torch.float32, torch.uint8, 11 * w.WIDTH * w.HEIGHT)
    frames, depths = assert_seen_as(to_data(points, outputs, tmp_path), colors, 1.5)
    assert_allclose(depths, 1 + frames / 1000, atol=1e-4)


@pytest.mark.parametrize(("stride", "reach"), [(1.0, 1.0), (0.0, 0.0)])
def test_cameras_fill_the_unit_cube_unless_they_stand_still(tmp_path, stride, reach):
    poses = np.array([w.rigid([-100, 0, 3 * frame], [500 + stride * frame, -80, 1.4]) for frame in range(w.FRAMES)])
    outputs = ARKitScenesDataParserConfig(data=w.write_video(tmp_path, poses=poses)).setup().get_dataparser_outputs()
    positions = outputs.cameras.camera_to_worlds[..., 3]
    assert_allclose([positions.min(), positions.max()], [-reach, reach], atol=1e-5)
    assert outputs.scene_box.aabb.tolist() == [[-1] * 3, [1] * 3] and 0.1 < outputs.dataparser_scale < 1.001
    restored = outputs.transform_poses_to_original_space(outputs.cameras.camera_to_worlds, camera_convention="opengl")
    assert_allclose(restored * torch.tensor([1, -1, -1, 1]), np.delete(poses, 5, axis=0)[:, :3], atol=1e-3)


def test_scene_frames_and_size_are_chosen(tmp_path, caplog):
    w.write_raw(tmp_path, "a", depth_codec=2)
    w.write_raw(tmp_path, "b")
    first = ScanNetDataParserConfig(data=tmp_path).setup().get_dataparser_outputs()
    assert first.metadata == {"scene": "a"} and "Using a, the first of 2" in caplog.text
    manager = ray_manager(ScanNetDataParserConfig(data=tmp_path, scene="b", max_frames=4, max_image_side=16))
    (rays, batch), outputs = manager.next_train(0), manager.train_dataparser_outputs
    assert outputs.metadata["scene"] == "b" and manager.train_dataset[0]["image"].shape == (12, 16, 3)
    points = to_data(rays.origins + rays.directions, outputs, tmp_path)
    assert set(assert_seen_as(points, 255 * batch["image"], 1.5)[0]) == {0, 4, 7}
    for settings, message in [({"scene": "c"}, "no scene c"), ({"max_frames": 0}, "above 0")]:
        with pytest.raises(DataError, match=message):
            ray_manager(ScanNetDataParserConfig(data=tmp_path, **settings))


@pytest.mark.parametrize("scale", [0.1, 1000])
def test_a_reconstruction_is_levelled_and_seeded_from_its_sparse_points(tmp_path, scale):
    folder, tilt = w.write_transforms(tmp_path), w.rigid([70, -20, 130], [4, 5, 6])
    points = np.array([[x, 3, z] for x in (0, 0.5, 1) for z in (0.5, 1.5)] + [[0, -9, 0]])
    write_points(folder / "sparse.ply", scale * (points @ tilt[:3, :3].T + tilt[:3, 3]))

    def reconstruct(content):
        content |= {"ply_file_path": "sparse.ply", "up": tilt[:3, 2].tolist()}
        for frame in content["frames"]:
            pose = tilt @ frame["transform_matrix"]
            pose[:3, 3] *= scale
            frame |= {"transform_matrix": pose.tolist(), "depth_file_path": None}

    w.edit_json(folder / "transforms.json", reconstruct)
    manager = ray_manager(CapturesDataParserConfig(data=folder))
    (rays, batch), outputs = manager.next_train(0), manager.train_dataparser_outputs
    ahead, seeds = (
        (to_data(each, outputs, tmp_path) / scale - tilt[:3, 3]) @ tilt[:3, :3]
        for each in (rays.origins + rays.directions, outputs.metadata["points3D_xyz"])
    )
    assert_seen_as(ahead, 255 * batch["image"], 1.5)
    assert_allclose([rays.origins.abs().max(), rays.origins[:, 2].abs().max()], [1, 0], atol=1e-4)
    assert_allclose(seeds, points, atol=1e-4)
    colors = outputs.metadata["points3D_rgb"]
    assert_seen_as(seeds[:-1], colors[:-1], 0.51, bias=0.5)
    assert colors[-1].tolist() == [128] * 3


def test_nothing_is_learnt_from_masked_pixels_or_padding(tmp_path):
    folder = w.write_transforms(tmp_path)
    w.put(folder / "mask.png", np.tile(np.uint8(255) * (np.arange(w.WIDTH) >= 16), (w.HEIGHT, 1)))
    w.put(folder / "images/1.png", w.color(1, (24, 24)))

    def change(content):
        content["frames"][0]["mask_path"], content["frames"][1]["w"] = "mask.png", 24

    w.edit_json(folder / "transforms.json", change)
    manager = ray_manager(CapturesDataParserConfig(data=folder))
    masks = [manager.train_dataset[index]["mask"][0, :, 0].nonzero()[:, 0].tolist() for index in range(3)]
    assert masks == [list(range(16, 32)), list(range(4, 28)), list(range(32))]
    assert manager.next_train(0)[1]["image"][:, 1:].min() > 20 / 255


def test_depth_that_is_all_unknown_gives_no_seeds(tmp_path):
    for path in w.write_export(tmp_path).glob("depth/*"):
        w.put(path, 0 * w.depth(0))
    assert "points3D_xyz" not in ScanNetDataParserConfig(data=tmp_path).setup().get_dataparser_outputs().metadata


def test_an_objects_rays_hit_it_where_its_alpha_says(tmp_path):
    manager = ray_manager(OmniObject3DDataParserConfig(data=spheres.write_100(tmp_path / "ball_001", range(7))))
    (rays, batch), outputs = manager.next_train(0), manager.train_dataparser_outputs
    assert (len(manager.train_dataset), len(manager.eval_dataset)) == (6, 1) and rays.origins.abs().max() < 1.001
    origins, ahead = (to_data(points, outputs, tmp_path) for points in (rays.origins, rays.origins + rays.directions))
    directions = (ahead - origins) / np.linalg.norm(ahead - origins, axis=1, keepdims=True)
    hits = np.linalg.norm(np.cross(spheres.CENTER - origins, directions), axis=1) < spheres.RADIUS
    assert hits.any() and hits.tolist() == (batch["image"][:, 3] == 1).tolist()
    assert_allclose(255 * batch["image"][hits, :3], np.tile(spheres.RGB, (hits.sum(), 1)), atol=1e-3)
    seeds = to_data(outputs.metadata["points3D_xyz"], outputs, tmp_path)
    assert_allclose(np.linalg.norm(seeds - spheres.CENTER, axis=1), spheres.RADIUS, atol=5e-3)


def test_the_challenges_objects_are_evaluated_on_its_own_views(tmp_path):
    parser = OmniObject3DDataParserConfig(data=spheres.write_challenge(tmp_path))
    manager = FullImageDatamanagerConfig(dataparser=parser).setup()
    assert (len(manager.train_dataset), len(manager.eval_dataset)) == (2, 3)
    assert (manager.eval_dataset[0]["image"][..., 3] > 0).tolist() == (spheres.depth(3) > 0).tolist()
