"""A coloured point cloud of a room, to show its boxes in."""

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.data.examples import draw_rays
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.encoded import Encoded
from nerfdets_ns.scene import Views

MEASURED_POINTS = 150_000
CEILING_METRES = 2.2
"""Higher points would hide the room from above."""


def point_cloud(
    detector: Detector, encoded: Encoded, views: Views
) -> tuple[Float[Tensor, "point 3"], UInt8[Tensor, "point 3"]]:
    """Pixels placed at their measured depth or, if the data has none, at the depth that the field renders."""
    measured = views.depth is not None and bool(views.depth.any())
    count = MEASURED_POINTS if measured else affordable_rays(detector)
    pixels = draw_rays(views, count, 2, np.random.default_rng(0))
    depth, solid = pixels.depth, pixels.depth > 0
    if not measured:
        rendering = detector.render(encoded, pixels.rays)
        depth, solid = rendering.depth, rendering.supported & (rendering.opacity > 0.5)
    points = pixels.rays.at(depth[:, None])[:, 0]
    kept = solid & (points[:, 2] < CEILING_METRES)
    return points[kept], (pixels.color[kept] * 255).round().to(torch.uint8)


def affordable_rays(detector: Detector) -> int:
    """About as many as the field renders in a few seconds."""
    field = detector.config.field
    return min(40_000, 2**26 // (field.samples * field.width)) if detector.device.type == "cpu" else 100_000
