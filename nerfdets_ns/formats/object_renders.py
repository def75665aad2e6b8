"""One object's renders: Blender's transforms.json, with RGBA images and perhaps EXR depth."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from nerfdets_ns.formats.captures import TRANSFORMS_FILE
from nerfdets_ns.formats.cutouts import without_background
from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.frames import keep_posed, lacking, make_cameras, pinhole
from nerfdets_ns.formats.images import read_exr_depth, read_rgba, read_size, write_exr_depth, write_image
from nerfdets_ns.formats.object_scans import find_challenge_cloud, find_scan, read_surface
from nerfdets_ns.formats.reading import FETCH_AGAIN, accessing, loosely, names_in, read_json, such_as
from nerfdets_ns.formats.transforms import FLIP_Y_AND_Z, Row, require_pose_rows
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Object, Shots

TEST_TRANSFORMS_FILE = "transforms_test.json"
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
SCALE_OF_24_VIEWS = 0.99 / 0.4
"""That release fits objects within 0.4 of the origin, and the others within 0.99."""


@dataclass
class _Frame:
    file_path: str
    transform_matrix: list[Row]
    scale: float | None = None

    @property
    def name(self) -> str:
        """Only the last part counts: the render script writes absolute paths, and none may lead out of the folder."""
        last = PureWindowsPath(self.file_path.strip())
        return last.stem if last.suffix.lower() in IMAGE_SUFFIXES else last.name


@dataclass
class _Transforms:
    camera_angle_x: float
    frames: list[_Frame]
    aabb: object = None


@dataclass(frozen=True)
class RenderedFrames:
    image_paths: Sequence[Path]
    depth_paths: Sequence[Path | None]

    @property
    def has_depth(self) -> bool:
        return any(self.depth_paths)

    def rgba(self, index: int) -> UInt8[np.ndarray, "height width 4"]:
        rgba = read_rgba(path := self.image_paths[index])
        return (
            rgba if rgba[..., 3].min() < 255 else without_background(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), str(path))
        )

    def depth(self, index: int) -> Float[np.ndarray, "height width"] | None:
        path = self.depth_paths[index]
        return None if path is None else read_exr_depth(path)


def image_folder(render: Path) -> Path:
    """The 24-view release keeps its images beside transforms.json."""
    return render / "images" if render.name == "render" or (render / "images").is_dir() else render


def read_object(folder: Path, render: Path, category: str, truth: Path | None) -> Object:
    """`render` holds transforms.json. `truth` is the like folder that may hold the images of a challenge's targets."""
    with accessing(folder):
        path = render / TRANSFORMS_FILE
        transforms = _read_transforms(path)
        images = _find_images(render, [frame.name for frame in transforms.frames])
        present = [frame for frame in transforms.frames if frame.name in images]
        absent = [frame.name for frame in transforms.frames if frame.name not in images]
        if not present:
            raise DataError(
                f"{path}: none of its images is in {image_folder(render)}: {such_as(absent)}. {FETCH_AGAIN}"
            )
        size = read_size(images[present[0].name])
        names, cameras, lost = _cameras(present, transforms.camera_angle_x, size, path)
        frames = _frames(render, names, images)
        problems = [*lacking("image file", absent, len(transforms.frames)), *lost]
        if frames.has_depth:
            bare = [name for name, depth in zip(names, frames.depth_paths, strict=True) if not depth]
            problems += lacking("depth", bare, len(names), "are used without it")

        test_shots = None
        if (render / TEST_TRANSFORMS_FILE).is_file():
            test_shots, faults = _read_targets(render / TEST_TRANSFORMS_FILE, size, truth)
            problems += faults

        surface, scan_scale = None, present[0].scale
        if cloud := find_challenge_cloud(folder):
            surface = partial(read_surface, cloud, None)
        elif scan := find_scan(folder, category):
            if scan_scale is not None and scan_scale > 0:
                surface = partial(read_surface, scan, scan_scale)
            else:
                problems.append(f"{scan} is not used, since {TRANSFORMS_FILE} has no `scale` to place it by.")
        scale = SCALE_OF_24_VIEWS if transforms.aabb is not None or image_folder(render) == render else 1.0
    return Object(folder.name, Shots(names, cameras, frames), test_shots, scale, surface, tuple(problems))


def write_object(folder: Path, obj: Object) -> None:
    """Writes `obj.shots` as the 100-view release does. transforms.json comes last, so a folder that has one is whole.

    The format has one field of view and a centred principal point.
    """
    render, frames, cameras = folder / "render", obj.shots.frames, obj.shots.stored_cameras.scaled(obj.scale)
    if frames is None:
        raise ValueError(f"{obj.id} has no images to write.")
    (render / TRANSFORMS_FILE).unlink(missing_ok=True)
    records = []
    for index, name in enumerate(obj.shots.names):
        write_image(render / "images" / f"{name}.png", frames.rgba(index))
        if (depth := frames.depth(index)) is None:
            _depth_path(render, name).unlink(missing_ok=True)
        else:
            write_exr_depth(_depth_path(render, name), depth * obj.scale)
        pose = cameras.world_from_camera[index].numpy() * FLIP_Y_AND_Z
        records.append({"file_path": name, "rotation": 0.0, "transform_matrix": pose.tolist()})
    angle = 2 * math.atan(cameras.width / 2 / float(cameras.intrinsics[0, 0, 0]))
    with atomic_path(render / TRANSFORMS_FILE) as unfinished:
        unfinished.write_text(json.dumps({"camera_angle_x": angle, "frames": records}, indent=1), encoding="utf-8")


def _read_transforms(path: Path) -> _Transforms:
    transforms = read_json(path, _Transforms, "Restore it, or write it in OmniObject3D's format.")
    if not transforms.frames:
        raise DataError(f"{path}: `frames` is empty. Restore the file, or remove this object.")
    if not 1e-6 < transforms.camera_angle_x < math.pi:
        raise DataError(f"{path}: `camera_angle_x` is {transforms.camera_angle_x}. Give the field of view in radians.")
    require_pose_rows([frame.transform_matrix for frame in transforms.frames], path)
    names = Counter(frame.name for frame in transforms.frames)
    if unfit := [repr(name) for name, count in names.items() if count > 1 or not name or not name.isprintable()]:
        raise DataError(f"{path}: each frame needs a `file_path` that is a name of its own. Correct {such_as(unfit)}.")
    return transforms


def _read_targets(path: Path, size: tuple[int, int], truth: Path | None) -> tuple[Shots, list[str]]:
    """The cameras never depend on the targets' images, which are not opened here."""
    transforms = _read_transforms(path)
    names, cameras, problems = _cameras(transforms.frames, transforms.camera_angle_x, size, path)
    images = {} if truth is None else _find_images(truth, names)
    absent = [name for name in names if name not in images]
    if truth is None or len(absent) == len(names):
        return Shots(names, cameras, None), problems
    problems += lacking(f"image in {image_folder(truth)}", absent, len(names), "cannot be scored")
    return Shots(names, cameras, _frames(truth, names, images)), problems


def _cameras(
    frames: Sequence[_Frame], angle: float, size: tuple[int, int], path: Path
) -> tuple[tuple[str, ...], Cameras, list[str]]:
    names = [frame.name for frame in frames]
    poses = np.array([[*frame.transform_matrix, (0, 0, 0, 1)][:4] for frame in frames]) * FLIP_Y_AND_Z
    kept, poses, lost = keep_posed(names, names, poses, path)
    focal = size[0] / 2 / math.tan(angle / 2)
    return tuple(kept), make_cameras(poses, pinhole(focal, focal, size[0] / 2, size[1] / 2), size, path), lost


def _find_images(render: Path, names: Sequence[str]) -> dict[str, Path]:
    """Those that are there, by frame name. The listing is sorted, so a PNG replaces a JPEG of the same name."""
    folder = image_folder(render)
    exact = {file.rpartition(".")[0]: file for file in names_in(folder) if file.lower().endswith(IMAGE_SUFFIXES)}
    loose = {loosely(stem): file for stem, file in exact.items()}
    return {name: folder / file for name in names if (file := exact.get(name) or loose.get(loosely(name)))}


def _frames(render: Path, names: Sequence[str], images: dict[str, Path]) -> RenderedFrames:
    depths = {loosely(file): render / "depths" / file for file in names_in(render / "depths")}
    return RenderedFrames(
        [images.get(name) or image_folder(render) / f"{name}.png" for name in names],
        [depths.get(loosely(_depth_path(render, name).name)) for name in names],
    )


def _depth_path(render: Path, name: str) -> Path:
    return render / f"depths/{name}_depth.exr"
