"""A look inside the papers' detectors: where each stage samples, the opacity, and the weights of the fusion."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch

from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.encoded import strided_maps
from nerfdets_ns.detection.fusion import Fusion
from nerfdets_ns.detection.storage import AnyDetector
from nerfdets_ns.ops.lift import view_weights
from nerfdets_ns.scene import Inspector, Views, Workings

POINTS_PER_PASS = 2048


def inspector_of(
    detector: AnyDetector, views_of: Callable[[str], Views], guard: Callable[[], AbstractContextManager] = nullcontext
) -> Inspector | None:
    """`nerfdets-fast` has no grid to look into. The detector runs within `guard`."""
    if not isinstance(detector, Detector):
        return None

    def load(room_id: str) -> Workings:
        with guard():
            return workings_of(detector, views_of(room_id))

    return Inspector(len(detector.stages), load)


@torch.no_grad()
def workings_of(detector: Detector, views: Views) -> Workings:
    """On the CPU, for the points of the grid that some view sees."""
    encoded, fusion = detector.encode(views), detector.stages[-1].fusion
    assert isinstance(fusion, Fusion)
    trace = detector.trace(encoded, encoded.grid)
    seen = trace.seen[: encoded.grid.points_per_scale[0]]
    sampled_at, opacity = torch.stack(trace.sampled_at)[:, seen], torch.stack(trace.opacity)[:, seen]
    maps, pooling = strided_maps(encoded.features), fusion.pooling()
    weights = [view_weights(few, encoded.cameras, maps, pooling) for few in sampled_at[-1].split(POINTS_PER_PASS)]
    return Workings(views, sampled_at.cpu(), opacity.cpu(), torch.cat(weights, dim=1).cpu())
