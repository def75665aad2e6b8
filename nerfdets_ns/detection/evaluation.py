"""Scoring a detector on labelled rooms: its boxes, and its field's colour and depth."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
import torch

from nerfdets_ns.data.examples import draw_rays
from nerfdets_ns.data.frames import spread_evenly
from nerfdets_ns.detection.storage import AnyDetector
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.metrics.boxes import score_boxes
from nerfdets_ns.metrics.images import psnr
from nerfdets_ns.scene import Views

HELD_OUT_VIEWS = 4
RAYS_PER_ROOM = 2048


class RoomResult(NamedTuple):
    found: Boxes
    truth: Boxes
    field_scores: dict[str, float]


@torch.no_grad()
def evaluate_room(detector: AnyDetector, views: Views, truth: Boxes, ray_border: int) -> RoomResult:
    encoded: Any = detector.encode(views)
    return RoomResult(detector.detect(encoded), truth, _score_field(detector, encoded, views, ray_border))


def pool_rooms(rooms: Sequence[RoomResult], classes: tuple[str, ...]) -> dict[str, float]:
    """mAP and mAR over all rooms, and the rooms' mean `psnr` and, where there is depth, `depth_error` in metres."""
    field_scores = defaultdict(list)
    for room in rooms:
        for name, value in room.field_scores.items():
            field_scores[name].append(value)
    scores = score_boxes([(room.found, room.truth) for room in rooms], classes)
    return scores | {name: mean(values) for name, values in field_scores.items()}


def hold_out(views: int) -> tuple[list[int], list[int]]:
    """The views to render, and those to render them from. A lone view is both."""
    targets = spread_evenly(views, min(HELD_OUT_VIEWS, max(1, views // 5)) + 2)[1:-1] or [0]
    return targets, [view for view in range(views) if view not in targets] or targets


def _score_field(detector: AnyDetector, encoded: Any, views: Views, ray_border: int) -> dict[str, float]:
    held_out, sources = hold_out(len(views))
    targets = draw_rays(views[held_out], RAYS_PER_ROOM, ray_border, np.random.default_rng(0))
    rendering = detector.render(encoded[sources], targets.rays)
    scores = {"psnr": psnr(rendering.color, targets.color)}
    if (measured := targets.depth > 0).any():
        scores["depth_error"] = (rendering.depth - targets.depth)[measured].abs().mean().item()
    return scores
