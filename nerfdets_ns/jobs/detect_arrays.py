"""Detection in photos that are already in memory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8
from numpy.typing import ArrayLike

from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.detection.viewing import in_metres
from nerfdets_ns.formats.arrays import Arrays, room_from_arrays
from nerfdets_ns.formats.boxes import box_records
from nerfdets_ns.formats.up import parse_up
from nerfdets_ns.geometry.boxes import moved
from nerfdets_ns.geometry.similarity import Vector
from nerfdets_ns.jobs.common import Precision, prepared
from nerfdets_ns.jobs.detect import display_room


@dataclass(frozen=True)
class Detections:
    """All of it is in the poses' own frame and unit."""

    boxes: list[dict[str, Any]]
    """Best first, each as in boxes.json."""
    points: Float[np.ndarray, "point 3"]
    colors: UInt8[np.ndarray, "point 3"]
    up: Vector
    metres_per_unit: float


def detect_arrays(
    images: Arrays,
    intrinsics: ArrayLike,
    world_from_camera: ArrayLike,
    weights: Path | str | None = None,
    *,
    min_score: float | None = None,
    up: Vector | str | None = None,
    scale: float | None = None,
    device: str | None = None,
    precision: Precision = "auto",
) -> Detections:
    """The confident boxes, or those from `min_score` up, and a point cloud.

    The images are RGB bytes of one size. The intrinsics are 3 x 3, one for all or one each, with the first pixel's
    centre at (0.5, 0.5). The poses are 4 x 4, with OpenCV's camera axes. The other arguments are those of `detect`.
    """
    room = room_from_arrays(images, intrinsics, world_from_camera, parse_up(up) if isinstance(up, str) else up)
    detector = prepared(load_detector(weights), device, precision)
    viewing = in_metres(room, up=room.up, scale=scale, device=detector.device)
    room, display = viewing.room, display_room(detector, viewing, min_score)
    records = box_records(room.to_data_frame(display.confident()), detector.classes, scores=True)
    points = moved(display.points, room.data_from_room)
    return Detections(records, points.numpy(), display.colors.numpy(), room.up, room.metres_per_unit)
