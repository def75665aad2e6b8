"""The straight edges in photos, each as the plane that it spans with its camera."""

import math
from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from nerfdets_ns.geometry.cameras import Cameras

IMAGE_SIDE = 320
EDGE_FRAMES = 24

Planes = tuple[Float[np.ndarray, "3 edge"], Float[np.ndarray, " edge"]]
"""Unit normals in the world, and the contrast of each edge."""


def frames_for_edges(available: int) -> range:
    return range(0, available, math.ceil(available / EDGE_FRAMES))


def edge_planes(images: Iterable[UInt8[np.ndarray, "height width 3"]], cameras: Cameras) -> Iterator[Planes]:
    """For each image, a plane for each pixel that lies on a straight edge."""
    scale = min(1.0, IMAGE_SIDE / max(cameras.width, cameras.height))
    small = cameras.resized(max(1, round(cameras.width * scale)), max(1, round(cameras.height * scale)))
    # A line l in an image is a plane through the camera, whose normal is R K^T l.
    normal_from_line = (small.world_from_camera[:, :3, :3] @ small.intrinsics.mT).numpy()
    for image, to_normal in zip(images, normal_from_line, strict=True):
        lines, strength = _edges(cv2.resize(image, (small.width, small.height), interpolation=cv2.INTER_AREA))
        normals = to_normal @ lines
        yield normals / np.linalg.norm(normals, axis=0), strength


def _edges(
    image: UInt8[np.ndarray, "height width 3"],
) -> tuple[Float[np.ndarray, "3 edge"], Float[np.ndarray, " edge"]]:
    """The line through each pixel that lies on a straight edge, and that edge's contrast."""
    gray = cv2.GaussianBlur(cv2.transform(image.astype(np.float32), np.ones((1, 3))) / 3, (0, 0), 1.0)
    dx, dy = cv2.Scharr(gray, cv2.CV_32F, 1, 0), cv2.Scharr(gray, cv2.CV_32F, 0, 1)
    # The structure tensor, averaged over enough of an edge to hide its pixel steps.
    cos, sin, energy = (cv2.GaussianBlur(term, (0, 0), 2.5) for term in (dx**2 - dy**2, 2 * dx * dy, dx**2 + dy**2))
    row, column = np.nonzero((cv2.magnitude(cos, sin) > 0.9 * energy) & (energy > 100))
    across = np.arctan2(sin[row, column], cos[row, column]) / 2
    a, b = np.cos(across), np.sin(across)
    return np.stack([a, b, -a * (column + 0.5) - b * (row + 0.5)]), energy[row, column] ** 0.25
