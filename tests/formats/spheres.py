"""Objects in OmniObject3D's layouts: a ball, whose depth and surface are known exactly."""

import json
import math

import cv2
import numpy as np

from nerfdets_ns.formats.images import write_exr_depth
from nerfdets_ns.formats.layouts import open_objects

WIDTH, HEIGHT, ANGLE = 32, 24, 0.69
FOCAL = WIDTH / 2 / math.tan(ANGLE / 2)
CENTER, RADIUS = np.array([0.2, -0.1, 0.15]), 0.6
RGB = (200, 100, 0)
SCALE = 0.02


def pose(index, distance=4.0):
    """In OpenGL axes, facing the origin."""
    azimuth, elevation = 2.4 * index, 0.1 + 1.2 * (index * 0.377 % 1)
    back = np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])
    right = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
    return np.vstack([np.column_stack([right, np.cross(back, right), back, distance * back]), [0, 0, 0, 1]])


def depth(index):
    rotation, origin = pose(index)[:3, :3], pose(index)[:3, 3] - CENTER
    x, y = np.meshgrid(np.arange(WIDTH) + 0.5 - WIDTH / 2, np.arange(HEIGHT) + 0.5 - HEIGHT / 2)
    rays = np.stack([x / FOCAL, -y / FOCAL, -np.ones_like(x)], axis=-1) @ rotation.T
    a, b = (rays**2).sum(-1), rays @ origin
    discriminant = b**2 - a * (origin @ origin - RADIUS**2)
    return np.where(discriminant > 0, (-b - np.sqrt(discriminant.clip(0))) / a, 0)


def write_image(path, index):
    """The transparent pixels are not black, as straight alpha allows."""
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.dstack([np.full((HEIGHT, WIDTH, 3), RGB[::-1]), 255 * (depth(index) > 0)]).astype("u1"))


def write_transforms(path, indices):
    frames = [{"file_path": f"r_{i}", "transform_matrix": pose(i).tolist(), "scale": SCALE} for i in indices]
    path.write_text(json.dumps({"camera_angle_x": ANGLE, "frames": frames}))


def write_100(folder, indices=range(2), with_depth=True):
    for index in indices:
        write_image(folder / f"render/images/r_{index}.png", index)
        if with_depth:
            write_exr_depth(folder / f"render/depths/r_{index}_depth.exr", depth(index))
    write_transforms(folder / "render/transforms.json", indices)
    return folder


def write_24(folder, count=2):
    frames = [{"file_path": f"{i:03}.png", "transform_matrix": pose(i, 1.2).tolist()} for i in range(count)]
    for index, frame in enumerate(frames):
        write_image(folder / frame["file_path"], index)
    document = {"camera_angle_x": ANGLE, "aabb": [[-0.4] * 3, [0.4] * 3], "frames": frames}
    (folder / "transforms.json").write_text(json.dumps(document))
    return folder


def write_challenge(root, name="obj_000", inputs=2):
    folder = write_100(root / "train" / name, range(inputs), with_depth=False)
    write_transforms(folder / "render/transforms_test.json", range(3, 6))
    write_100(root / "test" / name, range(3, 6))
    return root


def only_object(path):
    (entry,) = open_objects(path).entries
    return entry.open()
