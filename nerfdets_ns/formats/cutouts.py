"""An object cut out of its photo."""

import logging

import cv2
import numpy as np
from jaxtyping import UInt8

from nerfdets_ns.messages import DataError

log = logging.getLogger(__name__)
GRABCUT_SIDE, GRABCUT_ROUNDS = 400, 3
BORDER = 0.02
"""This share of each side is taken to be background."""
SPECK = 0.1
"""A piece with less than this share of the largest one's area is no part of the object."""
PINHOLE = 0.002
"""A spot of the background's colour with less than this share of the object's area is a highlight or a shadow."""
JPEG_RIPPLE = 16
"""How far a JPEG's background strays from its colour, beside an edge."""


def cut_out(
    photo: UInt8[np.ndarray, "height width 3"], alpha: UInt8[np.ndarray, "height width"] | None, source: str
) -> UInt8[np.ndarray, "height width 4"]:
    """With straight alpha, which is guessed if there is none. `source` names the photo in messages."""
    if alpha is not None:
        return np.dstack([photo, alpha])
    if not (rgba := without_background(photo, source))[..., 3].any():
        raise DataError(f"{source}: no object stands out from the background. Give this photo a mask or alpha.")
    return rgba


def without_background(photo: UInt8[np.ndarray, "height width 3"], source: str) -> UInt8[np.ndarray, "height width 4"]:
    """With straight alpha, which may be empty. `source` is the photo's file, or else its name in messages."""
    border = np.concatenate([photo[0], photo[-1], photo[:, 0], photo[:, -1]])
    background = np.median(border, axis=0).astype(np.uint8)
    if (border == background).all(axis=-1).mean() > 0.5:
        return _keyed(photo, background, JPEG_RIPPLE if source.lower().endswith((".jpg", ".jpeg")) else 0)
    log.warning("%s has no mask or alpha, so GrabCut separates the object from its background.", source)
    return np.dstack([photo, _grabcut(photo)])


def _keyed(
    photo: UInt8[np.ndarray, "height width 3"], background: UInt8[np.ndarray, "3"], tolerance: int
) -> UInt8[np.ndarray, "height width 4"]:
    """Removes a background of one colour, from the outline's blended pixels too."""
    low, high = (background.astype(np.float64) + sign * tolerance for sign in (-1, 1))
    shown = cv2.bitwise_not(cv2.inRange(photo, low, high))
    _, gaps, stats, _ = cv2.connectedComponentsWithStats(cv2.bitwise_not(shown), connectivity=4)
    shown[np.take(stats[:, cv2.CC_STAT_AREA] < PINHOLE * cv2.countNonZero(shown), np.asarray(gaps, np.intp))] = 255
    rgba = cv2.merge([cv2.copyTo(photo, shown), shown])

    # A pixel of the outline lies between the background's colour and that of the solid pixels near it.
    solid = cv2.erode(shown, np.ones((3, 3), np.uint8))
    rows, columns = np.nonzero(shown != solid)
    down, right = np.mgrid[-2:3, -2:3].reshape(2, -1, 1)
    near = (rows + down).clip(0, photo.shape[0] - 1), (columns + right).clip(0, photo.shape[1] - 1)
    counts, behind = (solid[near] > 0).sum(axis=0), background.astype(np.float32)
    full = ((photo[near] - behind) * (solid[near] > 0)[..., None]).sum(axis=0) / counts.clip(1)[:, None]
    seen = photo[rows, columns] - behind
    share = np.where(full.any(axis=-1), (seen * full).sum(-1) / (full * full).sum(-1).clip(1), 1)
    # With less, the object's own colour would be out of range.
    least = (abs(seen) / np.where(seen > 0, 255 - behind, behind).clip(1)).max(axis=-1, initial=1 / 255)
    alpha = np.ceil(255 * share.clip(least, 1))[:, None]
    rgba[rows, columns] = np.hstack([behind + 255 * seen / alpha, alpha]).round().clip(0, 255)
    return rgba


def _grabcut(photo: UInt8[np.ndarray, "height width 3"]) -> UInt8[np.ndarray, "height width"]:
    height, width, _ = photo.shape
    columns, rows = (max(8, round(side * min(1, GRABCUT_SIDE / max(width, height)))) for side in (width, height))
    small, labels = cv2.resize(photo, (columns, rows), interpolation=cv2.INTER_AREA), np.zeros((rows, columns), "u1")
    x, y = (max(1, round(BORDER * side)) for side in (columns, rows))
    cv2.setRNGSeed(0)  # Its colour models start from random clusters.
    inside, models = (x, y, columns - 2 * x, rows - 2 * y), np.zeros((2, 1, 65))
    cv2.grabCut(small, labels, inside, models[0], models[1], GRABCUT_ROUNDS, cv2.GC_INIT_WITH_RECT)
    pieces = cv2.connectedComponents((labels == cv2.GC_PR_FGD).astype(np.uint8))[1].astype(np.intp)
    areas = np.bincount(pieces.ravel())
    areas[0] = 0
    return cv2.resize(255 * (areas > SPECK * areas.max())[pieces].astype(np.uint8), (width, height))
