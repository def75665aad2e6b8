"""True boxes that no camera sees. Many of them mean that cameras and boxes are in different worlds."""

import logging
from functools import cache

import torch

from nerfdets_ns.formats.reading import such_as
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import Cameras, in_view, project

log = logging.getLogger(__name__)
_REMEDY = (
    " The poses are probably in another convention or world than the boxes. They must be camera-to-world, in OpenGL "
    "axes for a capture and OpenCV's for ScanNet. `nerfdets check --out DIR` draws the boxes on frames."
)


def unseen_boxes(
    cameras: Cameras, boxes: Boxes | None, classes: tuple[str, ...], *, only_many: bool = False
) -> list[str]:
    """The problem, if there is one. Sound scans have a few such boxes too, which `only_many` passes over."""
    if not boxes:
        return []
    points = torch.cat([boxes.center[:, None], boxes.corners()], dim=1)
    seen = in_view(*project(points.flatten(0, 1), cameras), cameras).any(0).view(len(boxes), -1).any(1)
    names = [classes[label] for label in boxes.label[~seen].tolist()]
    problem = f"No camera sees {len(names)} of the {len(boxes)} boxes: {such_as(names)}."
    if len(names) > len(boxes) / 2:
        return [problem + _REMEDY]
    return [problem] if names and not only_many else []


def warn_of_unseen_boxes(scene: str, cameras: Cameras, boxes: Boxes | None, classes: tuple[str, ...]) -> None:
    """If most are unseen. A room may be in several caches, and a process says it once."""
    for problem in unseen_boxes(cameras, boxes, classes, only_many=True):
        _warn_once(f"{scene}: {problem}")


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
