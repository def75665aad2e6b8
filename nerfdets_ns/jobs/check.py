"""Says what a data set holds and what is wrong with it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nerfdets_ns.data.frames import spread_evenly
from nerfdets_ns.data.objects import load_shots
from nerfdets_ns.data.sight import unseen_boxes
from nerfdets_ns.dataset import Dataset, Entry, ObjectEntry, RoomEntry, SplitChoice
from nerfdets_ns.formats.boxes import box_records
from nerfdets_ns.formats.images import write_image
from nerfdets_ns.formats.layouts import holds_objects, open_objects, open_scenes
from nerfdets_ns.formats.reading import such_as
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import Cameras, in_view, project
from nerfdets_ns.jobs.common import DRAWN_FRAMES, write_frames
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Object, Room
from nerfdets_ns.viz.display import annotated

Record = dict[str, Any]
MAX_DRAWN_SIDE = 800
MAX_WALK_OVER_DEPTH = 200
PROBED_FRAMES = 3
"""They include the last, which an unfinished copy most often spoils. If all fail, the scene counts as unusable."""


def check(data: Path | str, *, split: SplitChoice = "all", out: Path | str | None = None) -> Record:
    """The document that `nerfdets check --json` prints. A scene that cannot be read has 0 frames and says why.

    With `out`, the true boxes, or an object's unit cube, are drawn on some frames in `out/<scene id>/true_boxes/`.
    """
    if holds_objects(Path(data)):
        objects = open_objects(Path(data))
        return _report(
            objects, split, sorted({e.category for e in objects.entries} - {""}), partial(_check_object, out)
        )
    rooms = open_scenes(Path(data))
    return _report(rooms, split, list(rooms.classes), partial(_check_room, out))


def _report[AnyEntry: Entry](
    dataset: Dataset[AnyEntry], split: SplitChoice, classes: list[str], examine: Callable[[AnyEntry], Record]
) -> Record:
    return {
        "layout": dataset.layout,
        "split": split,
        "classes": classes,
        "problems": list(dataset.problems),
        "scenes": [_unread(entry, dataset) | examine(entry) for entry in dataset.select(split)],
    }


def _unread(entry: Entry, dataset: Dataset) -> Record:
    return {
        "id": entry.id,
        "split": dataset.splits[entry.id],
        "official_split": entry.split,
        "labelled": entry.labelled,
        "frames": 0,
        "has_depth": False,
        "quarter_turns": 0,
        "up": None,
        "metres_per_unit": None,
        "image_size": None,
        "intrinsics": None,
        "world_from_camera": [],
        "boxes": [],
    }


def _camera_record(cameras: Cameras) -> Record:
    return {
        "frames": len(cameras),
        "image_size": [cameras.width, cameras.height],
        "intrinsics": cameras.intrinsics[0].tolist(),
        "world_from_camera": cameras.world_from_camera.tolist(),
    }


def _check_object(out: Path | str | None, entry: ObjectEntry) -> Record:
    unread = {"category": entry.category, "test_frames": 0, "surface": None}
    try:
        obj = entry.open()
    except DataError as error:
        return unread | {"problems": [str(error)]}
    problems, names = list(obj.problems), obj.shots.names
    for index in (probed := spread_evenly(len(names), PROBED_FRAMES if out is None else DRAWN_FRAMES)):
        try:
            views = load_shots(obj, obj.shots, [index], MAX_DRAWN_SIDE)
        except DataError as error:
            problems.append(str(error))
            continue
        if out is not None:
            (picture,) = annotated(views, Boxes.of([[0, 0, 0]], [[2, 2, 2]], [0]), ("unit cube",), scores=False)
            write_image(Path(out) / obj.id / "true_boxes" / f"{names[index]}.jpg", picture)
    if len(problems) == len(obj.problems) + len(probed):
        return unread | {"problems": problems}
    return unread | {
        **_camera_record(obj.shots.stored_cameras),
        "has_depth": obj.shots.frames is not None and obj.shots.frames.has_depth,
        "test_frames": 0 if obj.test_shots is None else len(obj.test_shots.names),
        "surface": _surface_source(obj),
        "problems": [*problems, *_unseen_origin(obj)],
    }


def _surface_source(obj: Object) -> str | None:
    if obj.scanned_surface is not None:
        return "scan"
    frames = [shots.frames for shots in (obj.shots, obj.test_shots) if shots and shots.frames]
    return "depth" if any(each.has_depth for each in frames) else None


def _unseen_origin(obj: Object) -> list[str]:
    """Poses that are inverted or in other axes mostly face away from the object."""
    cameras = obj.cameras(obj.shots)
    seen = in_view(*project(torch.zeros(1, 3), cameras), cameras)[:, 0].tolist()
    names = [name for name, sees in zip(obj.shots.names, seen, strict=True) if not sees]
    problem = f"The object must be at the origin, which {len(names)} of the {len(seen)} cameras do not see"
    return [f"{problem}: {such_as(names)}. Give camera-to-world poses in OpenGL axes."] if names else []


def _check_room(out: Path | str | None, entry: RoomEntry) -> Record:
    try:
        room = entry.open()
        faults = _faulty_frames(room)
        if len(faults) == min(PROBED_FRAMES, len(room.stored_cameras)):
            return {"problems": [*room.problems, *faults]}
        if out is not None and not faults:
            truth = Boxes.of([], [], []) if room.boxes is None else room.boxes
            write_frames(Path(out) / room.id / "true_boxes", room, truth, room.classes, scores=False)
    except DataError as error:
        return {"problems": [str(error)]}
    cameras, boxes = room.file_cameras or room.stored_cameras, room.stored_boxes
    unseen = unseen_boxes(room.stored_cameras, boxes, room.classes)
    return {
        **_camera_record(cameras.reframed(cameras.width, cameras.height, shift=-room.pixel_shift)),
        "has_depth": room.frames.has_depth,
        "quarter_turns": room.quarter_turns,
        "up": list(room.up),
        "metres_per_unit": room.metres_per_unit if room.scale_is_known else None,
        "boxes": [] if boxes is None else box_records(boxes, room.classes, scores=False),
        "problems": [*room.problems, *faults, *([] if faults else _depth_in_other_units(room)), *unseen],
    }


def _faulty_frames(room: Room) -> list[str]:
    cameras, problems = room.stored_cameras, []
    for index in spread_evenly(len(cameras), PROBED_FRAMES):
        try:
            height, width, _ = room.frames.color(index).shape
            room.frames.depth(index)
        except DataError as error:
            problems.append(str(error))
            continue
        if (width, height) != (cameras.width, cameras.height):
            problems.append(
                f"Frame {room.frames.names[index]} is {width} x {height}, but its camera is for "
                f"{cameras.width} x {cameras.height}."
            )
    return problems


def _depth_in_other_units(room: Room) -> list[str]:
    """Poses in millimetres make a sensor's depth a thousand times too short."""
    depth = room.frames.depth(0) if room.file_cameras else None
    if depth is None or not depth.any():
        return []
    positions = room.stored_cameras.positions
    usual, walk = float(np.median(depth[depth > 0])), float((positions - positions[0]).norm(dim=-1).median())
    problem = f"Depth is about {usual:.3g} units, but the cameras are about {walk:.3g} apart."
    remedy = "Give `metres_per_unit` or `depth_unit_scale_factor` in transforms.json."
    return [f"{problem} {remedy}"] if walk > MAX_WALK_OVER_DEPTH * usual else []
