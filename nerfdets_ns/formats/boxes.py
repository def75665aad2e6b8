"""boxes.json: labelled boxes in the data's own world, whether true or detected."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import torch
from scipy.spatial.transform import Rotation

from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.limits import MAX_BOXES, MAX_COORDINATE, require_at_most
from nerfdets_ns.formats.reading import read_json
from nerfdets_ns.geometry.boxes import Boxes, TiltedBoxes, class_key
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Room

BOXES_FILE = "boxes.json"
VERSION = 1

_REMEDY = 'Expected {"boxes": [{"label": "chair", "center": [x, y, z], "size": [x, y, z], "yaw": 0.0}, ...]}.'


@dataclass
class _Header:
    version: int = VERSION


@dataclass
class _Box:
    label: str
    center: tuple[float, float, float]
    size: tuple[float, float, float]
    yaw: float = 0.0
    score: float = 1.0
    rotation: tuple[float, float, float, float] | None = None


@dataclass
class _Document:
    boxes: list[_Box]
    classes: list[str] | None = None


def distinct_classes(names: Iterable[str]) -> tuple[str, ...]:
    """One spelling of each class, sorted. Of several spellings, the one in lower case is kept."""
    spellings = sorted({normalize("NFC", name.strip()) for name in names})
    return tuple(sorted({class_key(name): name for name in spellings}.values()))


def read_boxes(path: Path) -> tuple[Boxes, tuple[str, ...]]:
    """The boxes, and the sorted names that their labels index. They are `TiltedBoxes` if any has a `rotation`."""
    records = _read_document(path).boxes
    require_at_most(len(records), MAX_BOXES, "boxes", path)
    for index, box in enumerate(records):
        place = f"{path}: `$.boxes[{index}]"
        if not box.label.strip():
            raise DataError(f"{place}.label` is empty. Name the box's class.")
        if min(box.size) <= 0:
            raise DataError(f"{place}.size` is {list(box.size)}. Give three full lengths, each above 0.")
        if max(map(abs, (*box.center, *box.size, box.yaw, box.score))) > MAX_COORDINATE:
            raise DataError(f"{place}` has a number beyond {MAX_COORDINATE:.0e}. Correct it, or remove the box.")
        if box.rotation is not None and abs(math.hypot(*box.rotation) - 1) > 0.1:
            raise DataError(f"{place}.rotation` is {list(box.rotation)}. Give a quaternion w, x, y, z of length 1.")
        if box.rotation is not None and box.yaw:
            raise DataError(f"{place}.rotation` comes with a `yaw`. Give only one of them.")
    classes = distinct_classes(box.label for box in records)
    labels = {class_key(name): index for index, name in enumerate(classes)}
    boxes = Boxes.of(
        center=[box.center for box in records],
        size=[box.size for box in records],
        label=[labels[class_key(box.label)] for box in records],
        yaw=[box.yaw for box in records],
        score=[box.score for box in records],
    )
    if any(box.rotation for box in records):
        quaternions = [(x, y, z, w) for w, x, y, z in (box.rotation or (1, 0, 0, 0) for box in records)]
        boxes = boxes.tilted(torch.from_numpy(Rotation.from_quat(quaternions).as_matrix()))
    return boxes, classes


def read_vocabulary(path: Path) -> list[str] | None:
    """All the classes that the file's maker could have given, if it lists them."""
    return _read_document(path).classes


def read_room_boxes(path: Path, room: Room) -> tuple[Boxes, tuple[str, ...]]:
    """As `read_boxes`, but upright and in the room's frame."""
    boxes, classes = read_boxes(path)
    return room.from_data_frame(boxes), classes


def box_records(boxes: Boxes, classes: Sequence[str], *, scores: bool) -> list[dict[str, Any]]:
    """The boxes as boxes.json lists them."""
    columns = {
        "label": [classes[label] for label in boxes.label.tolist()],
        "center": boxes.center.tolist(),
        "size": boxes.size.tolist(),
    }
    if isinstance(boxes, TiltedBoxes) and len(boxes):
        columns["rotation"] = Rotation.from_matrix(boxes.rotation.numpy()).as_quat(True)[:, [3, 0, 1, 2]].tolist()
    else:
        columns["yaw"] = boxes.yaw.tolist()
    columns |= {"score": boxes.score.tolist()} if scores else {}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def write_boxes(path: Path, boxes: Boxes, classes: Sequence[str], *, scores: bool) -> None:
    """Writes one box a line, so that the file is easy to read and edit. Detections also list all of `classes`."""

    def text(value: object) -> str:
        return json.dumps(value, allow_nan=False, ensure_ascii=False)

    vocabulary = f' "classes": {text(list(classes))},' if scores else ""
    lines = ",".join(f"\n  {text(box)}" for box in box_records(boxes, classes, scores=scores))
    with atomic_path(path) as partial:
        partial.write_text(f'{{"version": {VERSION},{vocabulary} "boxes": [{lines}\n]}}\n', encoding="utf-8")


def write_room_boxes(path: Path, room: Room, boxes: Boxes, classes: Sequence[str], *, scores: bool) -> None:
    """Writes boxes that are in the room's frame, in the data's own frame and units."""
    write_boxes(path, room.to_data_frame(boxes), classes, scores=scores)


def _read_document(path: Path) -> _Document:
    # The version is read alone, since a newer file need not fit this schema.
    if (version := read_json(path, _Header, _REMEDY).version) > VERSION:
        raise DataError(f"{path}: `$.version` is {version}, and this release reads {VERSION}. Upgrade nerfdets-ns.")
    return read_json(path, _Document, _REMEDY)  # msgspec admits no NaN or infinity.
