"""A coloured point cloud of a room, to show its boxes in."""

import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from nerfdets_ns.data.examples import draw_rays
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.encoded import Encoded
from nerfdets_ns.ops.lift import lift
from nerfdets_ns.ops.lookup import FeatureMaps
from nerfdets_ns.scene import Views

MEASURED_POINTS = 150_000
AGREED_SHARE = 0.3
FLOOR_METRES, CEILING_METRES = -0.3, 2.2
"""Lower points are wrong, and higher ones would hide the room from above."""


def point_cloud(
    detector: Detector, encoded: Encoded, views: Views
) -> tuple[Float[Tensor, "point 3"], UInt8[Tensor, "point 3"]]:
    """Pixels placed at their measured depth or, if the data has none, at the depth that the field renders."""
    measured = views.depth is not None and bool(views.depth.any())
    count = MEASURED_POINTS if measured else affordable_rays(detector)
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


def affordable_rays(detector: Detector) -> int:
    """About as many as the field renders in a few seconds."""
    field = detector.config.field
    return min(40_000, 2**26 // (field.samples * field.width)) if detector.device.type == "cpu" else 100_000
