"""From a room as it is stored to the views that a detector takes: its scale, and its best frames."""

import logging
import math
from dataclasses import dataclass, field, replace
from functools import cache

import torch
from torch import Tensor

from nerfdets_ns.data.selection import choose_views, room_views, views_needed
from nerfdets_ns.detection.fast.detector import FastDetector
from nerfdets_ns.detection.fast.scale import metres_per_unit
from nerfdets_ns.detection.storage import AnyDetector, load_detector
from nerfdets_ns.formats.up import up_sentence
from nerfdets_ns.geometry.similarity import Vector
from nerfdets_ns.scene import Room, Views

log = logging.getLogger(__name__)
UNITS = {"metres": 1.0, "centimetres": 0.01, "millimetres": 0.001}
SAME_UNIT_RATIO = 1.4
"""A tracker that knows which way is up measures in some real unit, so an estimate this near to one is taken for it."""
FRAMES_FOR_SCALE = 400
"""Of a long capture, only the frames nearest to one another overlap enough."""


@dataclass(frozen=True)
class Viewing:
    room: Room
    """In metres."""
    features: dict[int, Tensor] = field(default_factory=dict)
    """Those that finding the scale has computed, by frame."""
    chosen: Views | None = None
    """The views that it used, if they are the very ones that the shipped detector takes."""

    def views(self, detector: AnyDetector) -> Views:
        config, fast = detector.config, isinstance(detector, FastDetector)
        alike = fast and bool(self.features) and config.images == _shipped().config.images
        if alike and self.chosen is not None and config.views == _shipped().config.views:
            return self.chosen
        frames, views = room_views(self.room, config.views, config.images, best=fast)
        if not (alike and isinstance(detector, FastDetector)):
            return views
        known = dict(self.features)
        if new := [place for place, frame in enumerate(frames) if frame not in known]:
            known |= zip((frames[place] for place in new), detector.features_of(views[new]).cpu(), strict=True)
        return replace(views, features=torch.stack([known[frame] for frame in frames]))


def in_metres(
    room: Room, *, up: Vector | None = None, scale: float | None = None, device: torch.device | str = "cpu"
) -> Viewing:
    """Where the data does not state its unit and `scale` does not either, the shipped detector estimates it."""
    if up is None and (sentence := up_sentence(room.up)):
        log.info("%s: %s", room.id, sentence)
    if up is not None or scale is not None or not room.scale_is_known:
        room = room.placed(up=up, metres_per_unit=scale)
    if room.scale_is_known:
        return Viewing(room)
    detector, config, positions = _shipped().to(device), _shipped().config, room.cameras.positions
    nearest = (positions - positions[len(positions) // 2]).norm(dim=-1).argsort()[:FRAMES_FOR_SCALE].sort().values
    frames, views = choose_views(room, config.views, config.images, nearest.tolist())
    with torch.no_grad():
        views = replace(views, features=(features := detector.features_of(views)))
        estimate = metres_per_unit(*detector.glance(views))
    scaled = room.placed(metres_per_unit=_settled(room, estimate and estimate * room.metres_per_unit))
    features, chosen = features.cpu(), None
    if len(nearest) == len(positions) and views_needed(scaled.cameras, config.views) == config.views:
        depth = None if views.depth is None else views.depth * (scaled.metres_per_unit / room.metres_per_unit)
        chosen = replace(views, cameras=config.images.fit(scaled.cameras[frames]), depth=depth, features=features)
    return Viewing(scaled, dict(zip(frames, features, strict=True)), chosen)


def _settled(room: Room, estimate: float | None) -> float:
    remedy = "Give --scale, or `metres_per_unit` in transforms.json, to override it."
    if estimate is None:
        log.warning(
            "%s: the photos overlap too little to show their scale, so it is taken as metres. %s", room.id, remedy
        )
        return 1.0
    for unit, metres in UNITS.items() if max(map(abs, room.up)) == 1 else ():
        if abs(math.log(estimate / metres)) < math.log(SAME_UNIT_RATIO):
            log.info("%s: the poses seem to be in %s (estimate: %.3g m a unit). %s", room.id, unit, estimate, remedy)
            return metres
    log.info("%s: the scale is estimated from the photos, at %.3g m a unit. %s", room.id, estimate, remedy)
    return estimate


@cache
def _shipped() -> FastDetector:
    detector = load_detector()
    assert isinstance(detector, FastDetector)
    return detector
