"""A coloured point cloud of a room, to show its boxes in."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from nerfdets_ns.data.examples import draw_rays
from nerfdets_ns.detection.fast.detector import FastDetector
from nerfdets_ns.detection.storage import AnyDetector
from nerfdets_ns.ops.lift import lift
from nerfdets_ns.ops.lookup import FeatureMaps
from nerfdets_ns.scene import Views

MEASURED_POINTS = 150_000
AGREED_SHARE = 0.3
FLOOR_METRES, CEILING_METRES = -0.3, 2.2
"""Lower points are wrong, and higher ones would hide the room from above."""


def point_cloud(
    detector: AnyDetector, encoded: Any, views: Views
) -> tuple[Float[Tensor, "point 3"], UInt8[Tensor, "point 3"]]:
    """Pixels placed at their measured depth or, if the data has none, at the depth that the detector predicts."""
    measured = views.depth is not None and bool(views.depth.any())
    if isinstance(detector, FastDetector) and not measured:
        views, measured = replace(views, depth=encoded.trusted_depth().cpu()), True
    count = MEASURED_POINTS if measured else detector.affordable_rays
    pixels = draw_rays(views, count, 2, np.random.default_rng(0))
    depth = pixels.depth if measured else detector.render(encoded, pixels.rays).depth
    points = pixels.rays.at(depth[:, None])[:, 0]
    kept = (points[:, 2] < CEILING_METRES) & (depth > 0 if measured else _agreed_on(points, pixels.color, views))
    return points[kept], (pixels.color[kept] * 255).round().to(torch.uint8)


def _agreed_on(
    points: Float[Tensor, "point 3"], colors: Float[Tensor, "point 3"], views: Views
) -> Bool[Tensor, " point"]:
    """The field's depth is rough, and stray points would hide the boxes. Keep those that other views see alike."""
    moments, view_count = lift(points, views.cameras, [FeatureMaps(views.images.permute(0, 2, 3, 1) / 255)], "moments")
    mean, variance = moments.chunk(2, dim=-1)
    error = (variance + (mean - colors).square()).sum(-1).where(view_count >= min(3, len(views)), torch.inf)
    return (
        (error <= error.quantile(AGREED_SHARE, interpolation="lower"))
        & error.isfinite()
        & (points[:, 2] > FLOOR_METRES)
    )
