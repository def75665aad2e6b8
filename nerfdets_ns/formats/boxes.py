"""boxes.json: labelled boxes in the data's own world, whether true or detected."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.reading import read_json
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.messages import DataError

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
    rotation: Any = None


@dataclass
class _Document:
    boxes: list[_Box]


def read_boxes(path: Path) -> tuple[Boxes, tuple[str, ...]]:
    """The boxes, and the sorted names that their labels index."""
    # The version is read alone, since a newer file need not fit this schema.
    if (version := read_json(path, _Header, _REMEDY).version) > VERSION:
        raise DataError(f"{path}: `$.version` is {version}, and this release reads {VERSION}. Upgrade nerfdets-ns.")
    records = read_json(path, _Document, _REMEDY).boxes  # msgspec admits no NaN or infinity.
    for index, box in enumerate(records):
        place = f"{path}: `$.boxes[{index}]"
        if not box.label.strip():
            raise DataError(f"{place}.label` is empty. Name the box's class.")
        if min(box.size) <= 0:
            raise DataError(f"{place}.size` is {list(box.size)}. Give three full lengths, each above 0.")
        if box.rotation is not None:
            raise DataError(f"{place}.rotation` is not supported. Put the world's z axis up and give `yaw` instead.")
    classes = tuple(sorted({box.label.strip() for box in records}))
    boxes = Boxes.of(
        center=[box.center for box in records],
        size=[box.size for box in records],
        label=[classes.index(box.label.strip()) for box in records],
        yaw=[box.yaw for box in records],
        score=[box.score for box in records],
    )
    return boxes, classes


def box_records(boxes: Boxes, classes: Sequence[str], *, scores: bool) -> list[dict[str, Any]]:
    """The boxes as boxes.json lists them."""
    columns = {
        "label": [classes[label] for label in boxes.label.tolist()],
        "center": boxes.center.tolist(),
        "size": boxes.size.tolist(),
        "yaw": boxes.yaw.tolist(),
    } | ({"score": boxes.score.tolist()} if scores else {})
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def write_boxes(path: Path, boxes: Boxes, classes: Sequence[str], *, scores: bool) -> None:
    """Writes one box a line, so that the file is easy to read and edit."""
    lines = ",".join(f"\n  {json.dumps(box, allow_nan=False)}" for box in box_records(boxes, classes, scores=scores))
    with atomic_path(path) as partial:
        partial.write_text(f'{{"version": {VERSION}, "boxes": [{lines}\n]}}\n', encoding="utf-8")
