"""Which way a room's walls run, from the straight edges in its photos."""

import math
from collections.abc import Iterable

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from nerfdets_ns.geometry.cameras import Cameras

IMAGE_SIDE = 320
BINS = 180
SMOOTHING_BINS = 4.0


def wall_heading(images: Iterable[UInt8[np.ndarray, "height width 3"]], cameras: Cameras) -> float:
    """The angle, within 45 degrees of +x, at or across which most level edges run. 0 if there are no edges."""
    scale = min(1.0, IMAGE_SIDE / max(cameras.width, cameras.height))
    small = cameras.resized(max(1, round(cameras.width * scale)), max(1, round(cameras.height * scale)))
    # A line l in an image is a plane through the camera, whose normal is R K^T l.
    normal_from_line = (small.world_from_camera[:, :3, :3] @ small.intrinsics.mT).numpy()
    gaps = (np.arange(BINS)[:, None] - np.arange(BINS) + BINS / 2) % BINS - BINS / 2
    smoothing, support = np.exp(-0.5 * (gaps / SMOOTHING_BINS) ** 2), np.zeros(BINS)
    for image, to_normal in zip(images, normal_from_line, strict=True):
        lines, strength = _edges(cv2.resize(image, (small.width, small.height), interpolation=cv2.INTER_AREA))
        x, y, z = normals = to_normal @ lines
        lengths = np.linalg.norm(normals, axis=0)
        # An upright plane holds a vertical edge, and a level one holds every heading.
        weights = strength * (np.abs(z) > 0.2 * lengths) * np.hypot(x, y) / lengths
        votes = smoothing @ np.histogram(np.arctan2(y, x) % (math.pi / 2), BINS, (0, math.pi / 2), weights=weights)[0]
        # Summing logarithms asks the images to agree, so one striped rug at an angle does not outvote the walls.
        support += np.log(votes + 0.1 * votes.mean() + 1e-9)
    return float(((support.argmax() + 0.5) / BINS + 0.5) % 1 - 0.5) * math.pi / 2 if np.ptp(support) else 0.0


def _edges(
    image: UInt8[np.ndarray, "height width 3"],
) -> tuple[Float[np.ndarray, "3 edge"], Float[np.ndarray, " edge"]]:
    """The line through each pixel that lies on a straight edge, and that edge's contrast."""
    gray = cv2.GaussianBlur(image.mean(axis=2, dtype=np.float32), (0, 0), 1.0)
    dx, dy = cv2.Scharr(gray, cv2.CV_32F, 1, 0), cv2.Scharr(gray, cv2.CV_32F, 0, 1)
    # The structure tensor, averaged over enough of an edge to hide its pixel steps.
    cos, sin, energy = (cv2.GaussianBlur(term, (0, 0), 2.5) for term in (dx**2 - dy**2, 2 * dx * dy, dx**2 + dy**2))
    row, column = np.nonzero((np.hypot(cos, sin) > 0.9 * energy) & (energy > 100))
    across = np.arctan2(sin[row, column], cos[row, column]) / 2
    a, b = np.cos(across), np.sin(across)
    return np.stack([a, b, -a * (column + 0.5) - b * (row + 0.5)]), energy[row, column] ** 0.25
