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


def cut_out(
    photo: UInt8[np.ndarray, "height width 3"], alpha: UInt8[np.ndarray, "height width"] | None, source: str
) -> UInt8[np.ndarray, "height width 4"]:
    """With straight alpha, which is guessed if there is none. `source` names the photo in messages."""
    if alpha is None:
        log.warning("%s has no mask or alpha, so GrabCut separates the object from its background.", source)
        if not (alpha := _grabcut(photo)).any():
            raise DataError(f"{source}: no object stands out from the background. Give this photo a mask or alpha.")
    return np.dstack([photo, alpha])


def _grabcut(photo: UInt8[np.ndarray, "height width 3"]) -> UInt8[np.ndarray, "height width"]:
    height, width, _ = photo.shape
    columns, rows = (max(8, round(side * min(1, GRABCUT_SIDE / max(width, height)))) for side in (width, height))
    small, labels = cv2.resize(photo, (columns, rows), interpolation=cv2.INTER_AREA), np.zeros((rows, columns), "u1")
    x, y = (max(1, round(BORDER * side)) for side in (columns, rows))
    cv2.setRNGSeed(0)  # Its colour models start from random clusters.
    inside, models = (x, y, columns - 2 * x, rows - 2 * y), np.zeros((2, 1, 65))
    cv2.grabCut(small, labels, inside, models[0], models[1], GRABCUT_ROUNDS, cv2.GC_INIT_WITH_RECT)
    _, pieces = cv2.connectedComponents((labels == cv2.GC_PR_FGD).astype(np.uint8))
    areas = np.bincount(pieces.ravel())
    areas[0] = 0
    return cv2.resize(255 * (areas > SPECK * areas.max())[pieces].astype(np.uint8), (width, height))
