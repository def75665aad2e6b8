"""How close a rendering is to a photo."""

from itertools import starmap
from statistics import fmean
from typing import cast

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

SSIM_WINDOW = 7

SCORED_SIDE = 400
"""The challenge shrinks larger images to this."""


def psnr(rendered: Float[Tensor, "*pixel 3"], photo: Float[Tensor, "*pixel 3"]) -> float:
    """In decibels, for colours from 0 to 1. It stops at 100, since JSON has no infinity."""
    return -10 * (rendered - photo).square().mean().clamp(min=1e-10).log10().item()


def ssim(rendered: Float[Tensor, "height width 3"], photo: Float[Tensor, "height width 3"]) -> float:
    """For colours from 0 to 1, with scikit-image's 7 x 7 window, as pixelNeRF reports it."""
    from skimage.metrics import structural_similarity

    pair = torch.stack([rendered, photo]).detach().cpu().double().numpy()
    short = [max(0, SSIM_WINDOW - side) for side in photo.shape[:2]]
    first, second = np.pad(pair, [(0, 0), (0, short[0]), (0, short[1]), (0, 0)], mode="edge")
    return cast(float, structural_similarity(first, second, win_size=SSIM_WINDOW, data_range=1, channel_axis=-1))


def score_images(
    rendered: UInt8[Tensor, "view 3 height width"], truth: UInt8[Tensor, "view 3 height width"]
) -> dict[str, float]:
    """PSNR and SSIM of each whole image, averaged over the views. No views give no scores."""
    pairs = list(zip(rendered.cpu().movedim(1, -1) / 255, truth.cpu().movedim(1, -1) / 255, strict=True))
    return {name: fmean(starmap(measure, pairs)) for name, measure in (("psnr", psnr), ("ssim", ssim)) if pairs}
