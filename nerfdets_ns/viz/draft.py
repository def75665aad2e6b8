"""One room's boxes while they are being corrected: the selection, the edits and their history."""

import math
import time
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from nerfdets_ns.geometry.boxes import Boxes, class_key, same_class_iou

Vector = tuple[float, float, float]
MIN_SIDE_METRES = 0.01
SAME_OBJECT_IOU = 0.25
GESTURE_PAUSE_SECONDS = 1.0


@dataclass(frozen=True)
class Box:
    """In the room's frame. It holds its class by name, since the classes grow as a room is labelled."""

    label: str
    center: Vector
    size: Vector
    yaw: float = 0.0

    def direction(self, axis: int) -> Vector:
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return ((cos, sin, 0.0), (-sin, cos, 0.0), (0.0, 0.0, 1.0))[axis]

    def along(self, axis: int, metres: float) -> Vector:
        """The point that far from the centre, on one of the box's own axes."""
        x, y, z = (start + metres * step for start, step in zip(self.center, self.direction(axis), strict=True))
        return x, y, z

    def with_face_at(self, axis: int, sign: int, point: Sequence[float]) -> "Box":
        """One face goes to the level of a point, and the opposite face stays."""
        reach = sign * sum((p - c) * d for p, c, d in zip(point, self.center, self.direction(axis), strict=True))
        side = max(MIN_SIDE_METRES, float(reach) + self.size[axis] / 2)
        x, y, z = (side if index == axis else old for index, old in enumerate(self.size))
        return replace(self, center=self.along(axis, sign * (side - self.size[axis]) / 2), size=(x, y, z))

    def standing_on(self, height: float) -> "Box":
        return replace(self, center=(*self.center[:2], height + self.size[2] / 2))

    def resized(self, size: Vector) -> "Box":
        """The bottom stays where it is, as most things stand on something."""
        return replace(self, size=size).standing_on(self.center[2] - self.size[2] / 2)


def unpacked(boxes: Boxes, classes: Sequence[str]) -> tuple[Box, ...]:
    rows = zip(boxes.label.tolist(), boxes.center.tolist(), boxes.size.tolist(), boxes.yaw.tolist(), strict=True)
    return tuple(Box(classes[int(label)], tuple(center), tuple(size), yaw) for label, center, size, yaw in rows)


def packed(boxes: Sequence[Box], classes: Sequence[str] | None = None) -> Boxes:
    """Without `classes`, all are of one class."""
    labels = [0 if classes is None else classes.index(box.label) for box in boxes]
    return Boxes.of([box.center for box in boxes], [box.size for box in boxes], labels, [box.yaw for box in boxes])


def class_name(typed: str, classes: Sequence[str]) -> str:
    """A known class keeps its spelling, whatever the keyboard or the letter case."""
    name = " ".join(unicodedata.normalize("NFC", typed).split())
    return next((known for known in classes if class_key(known) == class_key(name)), name)


class Draft:
    def __init__(self, boxes: Sequence[Box] = (), clock: Callable[[], float] = time.monotonic) -> None:
        self.boxes = tuple(boxes)
        self.selected: int | None = None
        self._undone: list[tuple[tuple[Box, ...], int | None]] = []
        self._done: list[tuple[tuple[Box, ...], int | None]] = []
        self._clock, self._gesture, self._changed_at = clock, "", 0.0

    @property
    def box(self) -> Box | None:
        return None if self.selected is None else self.boxes[self.selected]

    @property
    def touched(self) -> bool:
        return bool(self._done or self._undone)

    def select(self, index: int | None) -> None:
        self.selected, self._gesture = index, ""

    def select_next(self, among: Sequence[int]) -> None:
        """The first of them, or the one after the selected one. None follows the last."""
        order = [*among, None]
        self.select(order[order.index(self.selected) + 1 if self.selected in among else 0])

    def change(self, edit: Callable[[Box], Box], gesture: str = "") -> None:
        """Edits the selected box. A run of changes by one gesture, such as a drag, is one step to undo."""
        if self.box is None:
            return
        box = edit(self.box)
        # A number that is half typed arrives as 0 or NaN.
        if box.label and min(box.size) > 0 and all(map(math.isfinite, (*box.center, *box.size, box.yaw))):
            boxes = [box if index == self.selected else old for index, old in enumerate(self.boxes)]
            self._commit(boxes, self.selected, gesture)

    def add(self, box: Box) -> None:
        self._commit([*self.boxes, box], len(self.boxes))

    def duplicate(self) -> None:
        """The copy stands beside the original."""
        if box := self.box:
            self.add(replace(box, center=box.along(0, box.size[0])))

    def delete(self) -> None:
        self._commit([box for index, box in enumerate(self.boxes) if index != self.selected], None)

    def add_missing(self, found: Sequence[Box]) -> int:
        """Adds those that no box covers yet, whatever its class, so that corrections stand. Returns how many."""
        boxes = list(self.boxes)
        for box in found:
            if not torch.any(same_class_iou(packed([box]), packed(boxes), above=SAME_OBJECT_IOU) > SAME_OBJECT_IOU):
                boxes.append(box)
        added = len(boxes) - len(self.boxes)
        self._commit(boxes, self.selected)
        return added

    def replace_all(self, boxes: Sequence[Box]) -> None:
        self._commit(boxes, None)

    def undo(self) -> None:
        self._step(self._done, self._undone)

    def redo(self) -> None:
        self._step(self._undone, self._done)

    def _step(self, source: list, target: list) -> None:
        if source:
            target.append((self.boxes, self.selected))
            (self.boxes, self.selected), self._gesture = source.pop(), ""

    def _commit(self, boxes: Sequence[Box], selected: int | None, gesture: str = "") -> None:
        if tuple(boxes) == self.boxes:
            return
        now = self._clock()
        if not gesture or gesture != self._gesture or now - self._changed_at > GESTURE_PAUSE_SECONDS:
            self._done.append((self.boxes, self.selected))
        self._undone.clear()
        self.boxes, self.selected, self._gesture, self._changed_at = tuple(boxes), selected, gesture, now
