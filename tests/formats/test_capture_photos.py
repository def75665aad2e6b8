"""Whatever the lens, size or turn of a photo, each point of the world is where the room's camera says."""

import unicodedata
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image, ImageOps

from nerfdets_ns.geometry.cameras import image_rays
from nerfdets_ns.jobs.check import check
from nerfdets_ns.messages import DataError
from tests.formats import writers as w
from tests.formats.laws import assert_has_frames, only_room, says

LENS = {"fl_x": 70.0, "fl_y": 72.0, "cx": 47.0, "cy": 33.0, "w": 96, "h": 64}
PORTRAIT = {"fl_x": 60.0, "fl_y": 60.0, "cx": 30.0, "cy": 41.0, "w": 60, "h": 80}
TO_OPENGL = np.diag([1.0, -1, -1, 1])


def sky(directions):
    """A colour for each direction."""
    unit = directions / np.linalg.norm(directions, axis=-1, keepdims=True)
    return (140 + 100 * np.sin(4 * unit)).round().astype(np.uint8)


def write_sky(folder, lenses, poses=w.POSES):
    frames = [
        {"file_path": f"images/{index:02d}.png", "transform_matrix": (pose @ TO_OPENGL).tolist(), **lens}
        for index, (lens, pose) in enumerate(zip(lenses, poses, strict=False))
    ]
    for frame, pose in zip(frames, poses, strict=False):
        u, v = np.meshgrid(np.arange(frame["w"]) + 0.5, np.arange(frame["h"]) + 0.5)
        local = np.dstack([(u - frame["cx"]) / frame["fl_x"], (v - frame["cy"]) / frame["fl_y"], np.ones_like(u)])
        w.put(folder / frame["file_path"], sky(local @ pose[:3, :3].T))
    return w.put(folder / "transforms.json", {"frames": frames, "up": [0, 0, 1]})


def assert_shows_the_sky(room, padded=False):
    for index in range(len(room.cameras)):
        image = room.frames.color(index)
        expected = sky(image_rays(room.stored_cameras[[index]]).directions.numpy()).reshape(image.shape)
        shown = image.any(-1)
        assert shown.mean() > 0.4 if padded else shown.all()
        assert abs(image.astype(int) - expected)[shown].mean() < 0.7


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("PINHOLE", []),
        ("OPENCV", [-0.15, 0.03, 0.01, -0.02]),
        ("OPENCV", [0.2, 0.05, -0.01, 0.01]),
        ("OPENCV_FISHEYE", [0.05, -0.02, 0.01, 0.02]),
    ],
)
def test_what_nerfstudio_writes_from_colmap_is_read_as_nerfstudio_reads_it(tmp_path, model, parameters):
    from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
    from nerfstudio.data.utils import colmap_parsing_utils as colmap
    from nerfstudio.process_data.colmap_utils import colmap_to_json

    # COLMAP's worlds have y down, which Nerfstudio's `applied_transform` turns to z up.
    colmap_from_world = w.rigid([90, 0, 0], 0)
    images = {}
    for index, pose in enumerate(np.linalg.inv(colmap_from_world @ w.POSES[::4]), 1):
        rotation = colmap.rotmat2qvec(pose[:3, :3])
        images[index] = colmap.Image(index, rotation, pose[:3, 3], 1, f"{index}.png", np.zeros((0, 2)), np.zeros(0))
    camera = colmap.Camera(1, model, 96, 64, np.array([70, 72, 47, 33, *parameters], float))
    points = {
        index: colmap.Point3D(index, colmap_from_world[:3, :3] @ at, np.array([1, 2, 3]), 0, np.zeros(0), np.zeros(0))
        for index, at in enumerate(w.CENTERS)
    }
    colmap.write_model({1: camera}, images, points, str(tmp_path), ".bin")
    colmap_to_json(tmp_path, tmp_path)
    as_stored = {"orientation_method": "none", "center_method": "none", "auto_scale_poses": False}
    parser = NerfstudioDataParserConfig(data=tmp_path, downscale_factor=1, eval_mode="all", **as_stored).setup()
    theirs = parser.get_dataparser_outputs()
    for index, path in enumerate(theirs.image_filenames):
        w.put(path, sky(theirs.cameras.generate_rays(index).directions.numpy()))

    room = only_room(tmp_path)
    assert_shows_the_sky(room)
    assert_allclose(room.stored_cameras.positions, theirs.cameras.camera_to_worlds[:, :, 3], atol=1e-6)
    assert not room.scale_is_known and not room.problems
    back = torch.nn.functional.pad(room.points.double(), (0, 1), value=1) @ room.data_from_room.T
    assert_allclose(back[:, :3], w.CENTERS, atol=1e-4)
    assert check(tmp_path)["scenes"][0]["intrinsics"] == [[70, 0, 47], [0, 72, 33], [0, 0, 1]]


def test_mixed_sizes_and_turns_become_one_size_and_upright(tmp_path):
    larger = {key: 2 * value for key, value in LENS.items()}
    poses = w.POSES[:6].copy()
    poses[[0, 4]] = poses[[0, 4]] @ w.rigid([0, 0, 90], 0)
    write_sky(tmp_path, [PORTRAIT, LENS, larger, PORTRAIT, LENS, LENS], poses)
    room = only_room(tmp_path)
    assert (room.cameras.width, room.cameras.height) == (96, 64)
    assert (room.cameras.world_from_camera[:, 2, 1] < -0.9).all()
    assert_shows_the_sky(room, padded=True)
    (scene,) = check(tmp_path)["scenes"]
    assert (scene["image_size"], scene["intrinsics"][1], scene["problems"]) == ([60, 80], [0, 60, 41], [])
    assert_allclose(scene["world_from_camera"], poses)


@pytest.mark.parametrize(("copy", "problems"), [("images_2", 0), ("images_4", 0), ("images", 1)])
def test_smaller_copies_stand_in_for_the_images(tmp_path, copy, problems):
    write_sky(tmp_path, [LENS] * 2)
    size = (24, 16) if copy == "images_4" else (48, 32)
    for path in sorted(tmp_path.glob("images/*")):
        small = cv2.resize(cv2.imread(str(path))[..., ::-1], size, interpolation=cv2.INTER_AREA)
        path.unlink()
        w.put(tmp_path / copy / path.name, small)
    room = only_room(tmp_path)
    assert (room.cameras.width, room.cameras.height, len(room.problems)) == (*size, problems)
    assert_shows_the_sky(room)
    assert check(tmp_path)["scenes"][0]["image_size"] == [96, 64]


def test_a_large_photo_is_halved_until_it_fits(tmp_path):
    path = write_sky(tmp_path, [{"fl_x": 1200, "fl_y": 1200, "cx": 900, "cy": 100, "w": 1800, "h": 200}])
    Image.open(tmp_path / "images/00.png").save(tmp_path / "a.jpg", quality=100, subsampling=0)
    w.edit_json(path, lambda content: content["frames"][0].update(file_path="a.jpg"))
    room = only_room(tmp_path)
    assert (room.cameras.width, room.cameras.height) == (900, 100)
    assert_shows_the_sky(room)


@pytest.mark.parametrize("camera_is_for_stored_pixels", [False, True])
def test_exif_turns_a_photo_only_if_its_camera_needs_that(tmp_path, camera_is_for_stored_pixels):
    path = write_sky(tmp_path, [PORTRAIT])
    photo, exif = Image.open(tmp_path / "images/00.png"), Image.Exif()
    exif[0x0112] = 6
    stored = photo if camera_is_for_stored_pixels else photo.rotate(90, expand=True)
    stored.save(tmp_path / "a.jpg", quality=100, subsampling=0, exif=exif)
    w.edit_json(path, lambda content: content["frames"][0].update(file_path="a.jpg"))
    assert_shows_the_sky(only_room(tmp_path))


@pytest.mark.parametrize("orientation", [6, 8])
@pytest.mark.parametrize("camera_is_for_stored_pixels", [False, True])
def test_a_mask_and_depth_may_differ_from_their_photo_by_its_exif_turn(
    tmp_path, orientation, camera_is_for_stored_pixels
):
    exif, stored = Image.Exif(), np.zeros((80, 60) if camera_is_for_stored_pixels else (60, 80), np.uint8)
    exif[0x0112], stored[:16, :24] = orientation, 255
    path = write_sky(tmp_path, [PORTRAIT])
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif)
    shown = np.array(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")))
    expected, other = (stored, shown) if camera_is_for_stored_pixels else (shown, stored)
    w.put(tmp_path / "mask.png", other)
    w.put(tmp_path / "depth.png", other.astype(np.uint16))
    files = {"file_path": "a.jpg", "mask_path": "mask.png", "depth_file_path": "depth.png"}
    w.edit_json(path, lambda content: content["frames"][0].update(files))
    frames = only_room(tmp_path).frames
    assert_allclose(frames.color(0)[..., 0], expected)
    assert_allclose(frames.depth(0), expected / 1000, atol=1e-6)
    Image.new("L", (60, 80)).save(tmp_path / "a.jpg")
    w.put(tmp_path / "mask.png", np.ones((60, 80), np.uint8))
    with pytest.raises(DataError, match=r"mask\.png: it is 80 x 60"):
        frames.color(0)


@pytest.mark.parametrize("named", ["Vidéo 1\\Été 0.jpg", "Vidéo 1/Été 0", "./vidéo 1/été 0.JPG"])
def test_files_are_found_as_people_save_them(tmp_path, named):
    folder = w.write_transforms(tmp_path)
    w.put(folder / unicodedata.normalize("NFD", "Vidéo 1/Été 0.JPG"), w.encoded(w.color(0), ".jpg"))
    w.edit_json(folder / "transforms.json", lambda content: content["frames"][0].update(file_path=named))
    assert_has_frames(only_room(folder))


def test_masked_pixels_have_no_colour_or_depth(tmp_path):
    folder = w.write_transforms(tmp_path)
    w.put(folder / "masks_2/mask.png", np.tile(np.uint8([0] * 4 + [1] * 12), (12, 1)))
    w.edit_json(folder / "transforms.json", lambda content: content["frames"][1].update(mask_path="masks/mask.png"))
    w.edit_json(folder / "transforms.json", lambda content: content["frames"][2].update(mask_path="lost.png"))
    room = only_room(folder)
    assert room.frames.color(1)[5, 7:9].tolist() == [[0, 0, 0], [20, 100, 250]]
    assert_allclose(room.depth(1)[5, 7:9], [0, 1.001])
    assert says(room, "mask", "2.png")


@pytest.mark.parametrize(
    ("keys", "metres"),
    [
        ({}, 1.001),
        ({"applied_scale": 2}, 2.002),
        ({"metres_per_unit": 3}, 3.003),
        ({"metres_per_unit": 0.001}, 1.001),
        ({"metres_per_unit": 0.5, "depth_unit_scale_factor": 0.01}, 5.005),
    ],
)
def test_depth_follows_the_scale(tmp_path, keys, metres):
    w.edit_json(w.write_transforms(tmp_path) / "transforms.json", lambda content: content.update(keys))
    assert_allclose(only_room(tmp_path).depth(1), metres, rtol=1e-6)


def test_depth_may_be_an_array_but_not_a_picture(tmp_path):
    frames = only_room(w.write_transforms(tmp_path)).frames
    np.save(tmp_path / "a.npy", [[1500, np.nan], [-1, np.inf]])
    frames = replace(frames, depth_paths=[tmp_path / "a.npy", frames.color_paths[0]])
    assert frames.depth(0).tolist() == [[1.5, 0], [0, 0]]
    with pytest.raises(DataError, match="not a depth image"):
        frames.depth(1)
