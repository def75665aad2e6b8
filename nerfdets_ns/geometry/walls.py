"""Which way a room's walls run, from the straight edges in its photos."""

import math
from collections.abc import Iterable

import numpy as np
from jaxtyping import UInt8

from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.geometry.edges import edge_planes

BINS = 180
SMOOTHING_BINS = 4.0


def wall_heading(images: Iterable[UInt8[np.ndarray, "height width 3"]], cameras: Cameras) -> float:
    """The angle, within 45 degrees of +x, at or across which most level edges run. 0 if there are no edges."""
    gaps = (np.arange(BINS)[:, None] - np.arange(BINS) + BINS / 2) % BINS - BINS / 2
    smoothing, support = np.exp(-0.5 * (gaps / SMOOTHING_BINS) ** 2), np.zeros(BINS)
    for (x, y, z), strength in edge_planes(images, cameras):
        # An upright plane holds a vertical edge, and a level one holds every heading.
        weights = strength * (np.abs(z) > 0.2) * np.hypot(x, y)
        votes = smoothing @ np.histogram(np.arctan2(y, x) % (math.pi / 2), BINS, (0, math.pi / 2), weights=weights)[0]
        # Summing logarithms asks the images to agree, so one striped rug at an angle does not outvote the walls.
        support += np.log(votes + 0.1 * votes.mean() + 1e-9)
    return float(((support.argmax() + 0.5) / BINS + 0.5) % 1 - 0.5) * math.pi / 2 if np.ptp(support) else 0.0
