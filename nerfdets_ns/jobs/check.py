"""Says what a data set holds and what is wrong with it."""

from pathlib import Path
from typing import Any

import torch

from nerfdets_ns.dataset import RoomEntry, Split, SplitChoice
from nerfdets_ns.formats.boxes import box_records
from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.formats.reading import such_as
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import in_view, project
from nerfdets_ns.jobs.common import write_frames
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Room


def check(data: Path | str, *, split: SplitChoice = "all", out: Path | str | None = None) -> dict[str, Any]:
    """The document that `nerfdets check --json` prints. A scene that cannot be read has 0 frames and says why.

    With `out`, the true boxes are drawn on some frames of each scene, in `out/<scene id>/true_boxes/`.
    """
    dataset = open_scenes(Path(data))
    return {
        "layout": dataset.layout,
        "split": split,
        "classes": list(dataset.classes),
        "problems": list(dataset.problems),
        "scenes": [_check_scene(entry, dataset.splits[entry.id], out) for entry in dataset.select(split)],
    }


def _check_scene(entry: RoomEntry, split: Split, out: Path | str | None) -> dict[str, Any]:
    unread = {
        "id": entry.id,
        "split": split,
        "official_split": entry.split,
        "labelled": entry.labelled,
        "frames": 0,
        "has_depth": False,
        "quarter_turns": 0,
        "image_size": None,
        "intrinsics": None,
        "world_from_camera": [],
        "boxes": [],
    }
    try:
        room = entry.open()
        faults = _faulty_frames(room)
        if out is not None and not faults:
            truth = Boxes.of([], [], []) if room.boxes is None else room.boxes
            write_frames(Path(out) / room.id / "true_boxes", room, truth, room.classes, scores=False)
    except DataError as error:
        return unread | {"problems": [str(error)]}
    cameras, boxes = room.stored_cameras, room.stored_boxes
    as_in_file = cameras.reframed(cameras.width, cameras.height, shift=-room.pixel_shift)
    return unread | {
        "frames": len(cameras),
        "has_depth": room.frames.has_depth,
        "quarter_turns": room.quarter_turns,
        "image_size": [cameras.width, cameras.height],
        "intrinsics": as_in_file.intrinsics[0].tolist(),
        "world_from_camera": cameras.world_from_camera.tolist(),
        "boxes": [] if boxes is None else box_records(boxes, room.classes, scores=False),
        "problems": [*room.problems, *faults, *_unseen_boxes(room)],
    }


def _faulty_frames(room: Room) -> list[str]:
    """Decodes the first frame, and the last, which an unfinished copy is the likeliest to have spoilt."""
    cameras, problems = room.stored_cameras, []
    for index in sorted({0, len(cameras) - 1}):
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


def _unseen_boxes(room: Room) -> list[str]:
    """Many of these mean that the cameras and the boxes are in different worlds."""
    cameras, boxes = room.stored_cameras, room.stored_boxes
    if not boxes:
        return []
    points = torch.cat([boxes.center[:, None], boxes.corners()], dim=1)
    seen = in_view(*project(points.flatten(0, 1), cameras), cameras).any(0).view(len(boxes), -1).any(1)
    names = [room.classes[label] for label in boxes.label[~seen].tolist()]
    return [f"No camera sees {len(names)} of the {len(boxes)} boxes: {such_as(names)}."] if names else []
