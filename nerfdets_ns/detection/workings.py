"""A look inside the papers' detectors: where each stage samples, the opacity, and the weights of the fusion."""

import torch

from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.encoded import strided_maps
from nerfdets_ns.detection.fusion import MeanFusion
from nerfdets_ns.ops.lift import view_weights
from nerfdets_ns.scene import Views, Workings

POINTS_PER_PASS = 2048


@torch.no_grad()
def workings_of(detector: Detector, views: Views) -> Workings:
    """On the CPU, for the points of the grid that some view sees."""
    encoded, fusion = detector.encode(views), detector.stages[-1].fusion
    assert isinstance(fusion, MeanFusion)
    trace = detector.trace(encoded, encoded.grid)
    sampled_at = torch.stack(trace.sampled_at)[:, trace.seen[: encoded.grid.points_per_scale[0]]]
    opacity = torch.stack([detector.field.opacity(points, encoded) for points in sampled_at])
    maps, pooling = strided_maps(encoded.features), fusion.pooling()
    weights = [view_weights(few, encoded.cameras, maps, pooling) for few in sampled_at[-1].split(POINTS_PER_PASS)]
    return Workings(views, sampled_at.cpu(), opacity.cpu(), torch.cat(weights, dim=1).cpu())
