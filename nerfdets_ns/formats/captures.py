"""Nerfstudio captures: a folder with transforms.json and perhaps boxes.json, or a folder of such folders."""

import json
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

import numpy as np

from nerfdets_ns.dataset import RoomDataset, RoomEntry
from nerfdets_ns.formats.boxes import BOXES_FILE, read_boxes, write_boxes
from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.findings import Finding, summarise
from nerfdets_ns.formats.frames import FileFrames, keep_posed, lacking, make_cameras, pinhole
from nerfdets_ns.formats.images import encode_image, to_millimetres
from nerfdets_ns.formats.placement import estimate_origin, estimate_quarter_turns
from nerfdets_ns.formats.reading import read_json, subfolders, such_as
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Room

TRANSFORMS_FILE = "transforms.json"
PINHOLE_MODELS = ("PINHOLE", "SIMPLE_PINHOLE", "OPENCV", "RADIAL", "SIMPLE_RADIAL")
"""The models that are pinholes when their distortion is zero."""
FLIP_Y_AND_Z = np.array([1, -1, -1, 1])
"""Times a pose, this turns OpenGL camera axes into OpenCV's, and back."""

_Row = tuple[float, float, float, float]


@dataclass(kw_only=True)
class _Lens:
    """What may be given once for all frames, or frame by frame."""

    fl_x: float | None = None
    fl_y: float | None = None
    cx: float | None = None
    cy: float | None = None
    w: float | None = None
    h: float | None = None
    camera_model: str | None = None
    k1: float | None = None
    k2: float | None = None
    k3: float | None = None
    k4: float | None = None
    p1: float | None = None
    p2: float | None = None
    distortion_params: list[float] | None = None


@dataclass(kw_only=True)
class _Frame(_Lens):
    file_path: str
    transform_matrix: list[_Row]
    depth_file_path: str | None = None


@dataclass(kw_only=True)
class _Transforms(_Lens):
    frames: list[_Frame]
    applied_transform: list[_Row] | None = None
    applied_scale: float = 1.0


def find_captures(path: Path) -> RoomDataset | None:
    candidates = [path] if (path / TRANSFORMS_FILE).is_file() else subfolders(path)
    folders = [folder for folder in candidates if (folder / TRANSFORMS_FILE).is_file()]
    if not folders:
        return None
    names: set[str] = set()
    for folder in folders:
        with suppress(DataError):  # A faulty boxes.json is reported when its room is opened.
            names.update(read_boxes(folder / BOXES_FILE)[1] if (folder / BOXES_FILE).is_file() else ())
    classes = tuple(sorted(names))
    findings = [_capture(folder, classes) for folder in candidates]
    entries = tuple(finding.entry for finding in findings if finding.entry)
    return RoomDataset(
        path, "captures", classes=classes, oriented=True, entries=entries, problems=tuple(summarise(findings))
    )


def read_capture(folder: Path, classes: tuple[str, ...]) -> Room:
    path = folder / TRANSFORMS_FILE
    transforms = read_json(path, _Transforms, "Write it in Nerfstudio's format.")
    if transforms.applied_transform is not None or transforms.applied_scale != 1:
        raise DataError(
            f"{path}: `applied_transform` or `applied_scale` marks a reconstruction, such as COLMAP's, whose scale and "
            "up axis are unknown. Put the poses in metres with z up, then remove that key."
        )
    listed = transforms.frames
    if any(len(frame.transform_matrix) not in (3, 4) for frame in listed):
        raise DataError(f"{path}: a `transform_matrix` has neither 3 nor 4 rows. Give 4 x 4 camera-to-world matrices.")
    present = [frame for frame in listed if _existing(folder, frame.file_path)]
    absent = [frame.file_path for frame in listed if not _existing(folder, frame.file_path)]
    if absent and not present:
        raise DataError(f"{path}: none of its images is there: {such_as(absent)}. Give paths from this file's folder.")
    poses = np.array([[*frame.transform_matrix, (0, 0, 0, 1)][:4] for frame in present]).reshape(-1, 4, 4)
    kept, poses, lost = keep_posed(present, [frame.file_path for frame in present], poses * FLIP_Y_AND_Z, path)

    lenses = np.array([_pinhole_values(frame, transforms, path) for frame in kept])
    if len(sizes := {(int(width), int(height)) for width, height in lenses[:, 4:]}) > 1:
        raise DataError(f"{path}: the images have {len(sizes)} sizes. Resize them, and their cameras, to one.")
    cameras = make_cameras(poses, np.array([pinhole(*lens[:4]) for lens in lenses]), sizes.pop(), path)
    frames = FileFrames(
        [_resolve(folder, frame.file_path) for frame in kept],
        [_existing(folder, frame.depth_file_path) for frame in kept],
    )
    if (size := frames.image_size()) != (cameras.width, cameras.height):
        raise DataError(
            f"{frames.color_paths[0]}: the image is {size[0]} x {size[1]}, but {TRANSFORMS_FILE} says {cameras.width} "
            f"x {cameras.height}. Give the size and intrinsics of the images as they are stored."
        )
    problems = [*lacking("image file", absent, len(listed)), *lost, *frames.problems]
    if not frames.has_depth and any(frame.depth_file_path for frame in kept):
        problems.append(f"None of the depth files that {TRANSFORMS_FILE} names is there.")
    boxes = _read_labels(folder / BOXES_FILE, classes)
    origin, turns = estimate_origin(cameras), estimate_quarter_turns(cameras)
    return Room(folder.name, classes, frames, cameras, boxes, origin, turns, problems=tuple(problems))


def write_capture(folder: Path, room: Room) -> None:
    """Writes a room as it is stored. transforms.json comes last, so a folder that has one is whole."""
    (folder / TRANSFORMS_FILE).unlink(missing_ok=True)
    cameras, records = room.stored_cameras, []
    for index, name in enumerate(room.frames.names):
        record: dict[str, object] = {}
        images = {"file_path": (f"images/{name}.jpg", encode_image(room.frames.color(index), ".jpg"))}
        if (depth := room.frames.depth(index)) is not None:
            images["depth_file_path"] = (f"depth/{name}.png", encode_image(to_millimetres(depth), ".png"))
        for key, (relative, data) in images.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(data)
            record[key] = relative
        (fx, _, cx), (_, fy, cy), _ = cameras.intrinsics[index].tolist()
        pose = cameras.world_from_camera[index].numpy() * FLIP_Y_AND_Z
        records.append(record | {"fl_x": fx, "fl_y": fy, "cx": cx, "cy": cy, "transform_matrix": pose.tolist()})
    if room.stored_boxes is None:
        (folder / BOXES_FILE).unlink(missing_ok=True)
    else:
        write_boxes(folder / BOXES_FILE, room.stored_boxes, room.classes, scores=False)
    document = {"camera_model": "OPENCV", "w": cameras.width, "h": cameras.height, "frames": records}
    with atomic_path(folder / TRANSFORMS_FILE) as unfinished:
        unfinished.write_text(json.dumps(document, indent=1), encoding="utf-8")


def _capture(folder: Path, classes: tuple[str, ...]) -> Finding:
    transforms, boxes = folder / TRANSFORMS_FILE, folder / BOXES_FILE
    if not transforms.is_file():
        return Finding(folder.name, None, [TRANSFORMS_FILE])
    labelled = boxes.is_file()
    sources = (folder, transforms, boxes) if labelled else (folder, transforms)
    entry = RoomEntry(folder.name, None, labelled, sources, partial(read_capture, folder, classes))
    return Finding(folder.name, entry, [] if labelled else [BOXES_FILE])


def _pinhole_values(frame: _Frame, shared: _Transforms, path: Path) -> list[float]:
    """fl_x, fl_y, cx, cy, w and h: the frame's own where it has them, else the shared ones."""
    lens = {
        field.name: value
        for level in (shared, frame)
        for field in fields(_Lens)
        if (value := getattr(level, field.name)) is not None
    }
    if (model := lens.pop("camera_model", "PINHOLE")).upper() not in PINHOLE_MODELS:
        raise DataError(f"{path}: `camera_model` is {model}, which is not a pinhole. Convert the images to pinhole.")
    try:
        values = [lens.pop(key) for key in ("fl_x", "fl_y", "cx", "cy", "w", "h")]
    except KeyError as key:
        raise DataError(f"{path}: {frame.file_path} has no {key}. Give it in the frame, or once at the top.") from None
    if distortion := [key for key, value in lens.items() if np.any(value)]:
        raise DataError(f"{path}: lens distortion ({', '.join(distortion)}) is not supported. Undistort the images.")
    return values


def _read_labels(path: Path, classes: tuple[str, ...]) -> Boxes | None:
    if not path.is_file():
        return None
    boxes, names = read_boxes(path)
    return boxes.relabelled(names, classes)


def _resolve(folder: Path, relative: str) -> Path:
    return folder / relative.replace("\\", "/")


def _existing(folder: Path, relative: str | None) -> Path | None:
    with suppress(OSError):
        if relative and (path := _resolve(folder, relative)).is_file():
            return path
    return None
