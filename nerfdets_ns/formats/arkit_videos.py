"""One ARKitScenes video: its trajectory, its low-resolution frames and its annotation."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from nerfdets_ns.formats.frames import HALF_PIXEL, FileFrames, Footage, is_pinhole, lacking, make_cameras, pinhole
from nerfdets_ns.formats.images import read_color
from nerfdets_ns.formats.limits import MAX_FRAMES, require_at_most
from nerfdets_ns.formats.reading import FETCH_AGAIN, numbered_files, parse_numbers, read_json, read_text, such_as
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.placement import estimate_origin, estimate_quarter_turns
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Room

CLASSES = (
    *("cabinet", "refrigerator", "shelf", "stove", "bed", "sink", "washer", "toilet", "bathtub"),
    *("oven", "dishwasher", "fireplace", "stool", "chair", "table", "tv_monitor", "sofa"),
)
COLOR, DEPTH, INTRINSICS, TRAJECTORY = "lowres_wide", "lowres_depth", "lowres_wide_intrinsics", "lowres_wide.traj"
POSE_TOLERANCE_SECONDS = 0.005
NAME_TOLERANCE_SECONDS = 0.0015
"""The files of one frame may be named a millisecond apart."""
MAX_MAGNITUDE = 1e12
"""No time, angle or position in a sound trajectory comes near it."""


class _Lens(NamedTuple):
    intrinsics: Float[np.ndarray, "3 3"]
    """For the images as stored, with our pixel centres."""
    size: tuple[int, int]
    """Of the images that the file was written for."""


@dataclass
class _Box:
    centroid: tuple[float, float, float]
    axesLengths: tuple[float, float, float]
    normalizedAxes: tuple[float, float, float, float, float, float, float, float, float]
    """The box's own x, y and z axes in the world, one after another."""


@dataclass
class _Segments:
    obbAligned: _Box | None = None


@dataclass
class _Object:
    label: str
    segments: _Segments = field(default_factory=_Segments)


@dataclass
class _Annotation:
    data: list[_Object]


def read_video(name: str, frames_folder: Path, annotation: Path | None) -> Room:
    frames, cameras, problems = _read_footage(frames_folder)
    boxes, skipped = read_annotation(annotation) if annotation else (None, [])
    origin, turns = estimate_origin(cameras), estimate_quarter_turns(cameras)
    return Room(name, CLASSES, frames, cameras, boxes, origin, turns, HALF_PIXEL, (*problems, *skipped))


def read_trajectory(path: Path) -> tuple[Float[np.ndarray, " pose"], Float[np.ndarray, "pose 4 4"], list[str]]:
    """Times in rising order, the world from the camera at each, and any problems."""
    rows, damaged, lines = [], [], read_text(path).splitlines()
    require_at_most(len(lines), MAX_FRAMES, "lines", path)
    for number, line in enumerate(lines, start=1):
        with suppress(DataError):
            if (np.abs(row := parse_numbers(line, 7, path)) < MAX_MAGNITUDE).all():
                rows.append(row)
                continue
        if line.strip():
            damaged.append(str(number))
    if not rows:
        raise DataError(f"{path}: no line holds a time, a rotation and a translation as 7 numbers. {FETCH_AGAIN}")
    table = np.array(sorted(rows, key=lambda row: row[0]))
    world_from_camera = np.tile(np.eye(4), (len(table), 1, 1))
    rotation = Rotation.from_rotvec(table[:, 1:4]).inv()  # The file takes the world to the camera.
    world_from_camera[:, :3, :3], world_from_camera[:, :3, 3] = rotation.as_matrix(), -rotation.apply(table[:, 4:])
    problems = [f"Lines of {path.name} that are not 7 finite numbers are left out: {such_as(damaged)}."]
    return table[:, 0], world_from_camera, problems if damaged else []


def read_annotation(path: Path) -> tuple[Boxes, list[str]]:
    """The boxes of the 17 classes, and any problems."""
    boxes, labels, skipped = [], [], set()
    for item in read_json(path, _Annotation).data:
        name, box = re.sub("[ /-]", "_", item.label.strip().lower()), item.segments.obbAligned
        if name in CLASSES and box and min(box.axesLengths) > 0:
            boxes.append(box)
            labels.append(CLASSES.index(name))
        else:
            skipped.add(name)
    yaw = [np.arctan2(box.normalizedAxes[1], box.normalizedAxes[0]) for box in boxes]
    problems = [f"Objects of another class, or without a box, are left out: {such_as(sorted(skipped))}."]
    found = Boxes.of([box.centroid for box in boxes], [box.axesLengths for box in boxes], labels, yaw)
    return found, problems if skipped else []


def _read_footage(folder: Path) -> Footage:
    times, poses, problems = read_trajectory(folder / TRAJECTORY)
    images = numbered_files(folder / COLOR, "png|jpe?g")
    nearest = _nearest(times, np.array(list(images)), POSE_TOLERANCE_SECONDS)
    pose_of = {time: poses[index] for time, index in zip(images, nearest, strict=True) if index >= 0}
    if not pose_of:
        raise DataError(
            f"{folder}: none of the {len(images)} images in {COLOR} has a pose in {TRAJECTORY}. {FETCH_AGAIN}"
        )
    problems += lacking("pose", [path.name for time, path in images.items() if time not in pose_of], len(images))

    height, width, _ = read_color(images[next(iter(pose_of))]).shape
    pincams = _files_at(folder / INTRINSICS, "pincam", list(pose_of))
    lenses = {time: _read_pincam(path, width, height) for time, path in zip(pose_of, pincams, strict=True)}
    valid = {time: lens for time, lens in lenses.items() if lens is not None}
    if not valid:
        raise DataError(
            f"{folder / INTRINSICS}: the .pincam of every posed image is absent, empty, damaged or for another shape "
            f"than {width} x {height}. {FETCH_AGAIN}"
        )
    problems += lacking("valid .pincam", [images[time].name for time in lenses if time not in valid], len(images))
    if sizes := {lens.size for lens in valid.values()} - {(width, height)}:
        problems.append("The images were resized from {} x {}; the intrinsics now match.".format(*min(sizes)))

    frames = FileFrames([images[time] for time in valid], _files_at(folder / DEPTH, "png", list(valid)))
    world_from_camera = np.array([pose_of[time] for time in valid])
    intrinsics = np.array([lens.intrinsics for lens in valid.values()])
    cameras = make_cameras(world_from_camera, intrinsics, (width, height), folder)
    return Footage(frames, cameras, problems + frames.problems)


def _read_pincam(path: Path | None, width: int, height: int) -> _Lens | None:
    """None where the file is absent, empty or damaged, or for an image of another shape: one turned or cropped."""
    if path is None:
        return None
    try:
        its_width, its_height, fx, fy, cx, cy = numbers = parse_numbers(read_text(path), 6, path)
    except DataError:
        return None
    if not (np.abs(numbers) < MAX_MAGNITUDE).all() or min(its_width, its_height) < 1:
        return None
    scales = [width / its_width, height / its_height, 1]
    intrinsics = np.diag(scales) @ pinhole(fx, fy, cx + HALF_PIXEL, cy + HALF_PIXEL)
    same_shape = abs(its_height * scales[0] - height) <= 1
    return _Lens(intrinsics, (int(its_width), int(its_height))) if same_shape and is_pinhole(intrinsics) else None


def _files_at(folder: Path, suffix: str, times: list[float]) -> list[Path | None]:
    files = numbered_files(folder, suffix)
    paths = list(files.values())
    nearest = _nearest(np.array(list(files)), np.array(times), NAME_TOLERANCE_SECONDS)
    return [paths[index] if index >= 0 else None for index in nearest]


def _nearest(
    known: Float[np.ndarray, " known"], times: Float[np.ndarray, " time"], tolerance: float
) -> Int[np.ndarray, " time"]:
    """For each time, the index of the nearest in `known`, which is sorted, or -1 if none is close enough."""
    if not len(known):
        return np.full(len(times), -1)
    nearest = np.searchsorted((known[:-1] + known[1:]) / 2, times)
    return np.where(np.abs(known[nearest] - times) <= tolerance, nearest, -1)
