"""Fits splats to a field's renders from all round. On CUDA, gsplat draws them."""

import io
import logging
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.formats.splats import Splats
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.geometry.studio import CAMERA_DISTANCE, FOCAL_LENGTH_IN_SIDES
from nerfdets_ns.sparse.images import surrounding_cameras

log = logging.getLogger(__name__)
VIEWS, STEPS, MAX_SIDE = 48, 600, 800
DILATION = 0.1
"""In square pixels. With the usual 0.3, splats lean on it, and part when they are seen from closer."""
MIN_SHRINKAGE = 0.5
"""For the same reason, a splat keeps this share of its size."""
MIN_OPACITY = 0.02
RATES = (0.1, 0.005, 0.01, 0.1, 0.01)
"""For the fields of `Gaussians`. That of the centres is in sizes of a splat."""
LAST_RATE_SHARE = 0.05


class Gaussians(NamedTuple):
    """`Splats` as tensors."""

    centers: Float[Tensor, "splat 3"]
    rotations: Float[Tensor, "splat 4"]
    scales: Float[Tensor, "splat 3"]
    opacities: Float[Tensor, " splat"]
    colors: Float[Tensor, "splat 3"]

    @staticmethod
    def of(splats: Splats, device: torch.device | str) -> "Gaussians":
        arrays = (getattr(splats, name) for name in Gaussians._fields)
        return Gaussians(*(torch.tensor(array, dtype=torch.float32, device=device) for array in arrays))


Rasterizer = Callable[[Gaussians, Cameras], Float[Tensor, "height width 4"]]
"""RGB on black, and opacity, for one camera."""


def refining_cameras(splats: Splats) -> Cameras:
    """A splat's standard deviation is a pixel in their images. Fitted to coarser ones, splats turn blotchy."""
    side = CAMERA_DISTANCE / FOCAL_LENGTH_IN_SIDES / float(np.median(splats.scales))
    return surrounding_cameras(VIEWS, min(round(side), MAX_SIDE))


@torch.enable_grad()
def refined(
    splats: Splats,
    cameras: Cameras,
    images: UInt8[Tensor, "view height width 4"],
    rasterize: Rasterizer,
    steps: int = STEPS,
) -> Splats:
    """Runs on the device of `images`, which are on black. No splat is added, and those that fade away are dropped."""
    start, cameras = Gaussians.of(splats, images.device), cameras.to(images.device)
    free = start._replace(scales=start.scales.log(), opacities=start.opacities.logit())
    smallest = (MIN_SHRINKAGE * start.scales).log()
    rates = (RATES[0] * float(start.scales.median()), *RATES[1:])
    groups = [{"params": [part.requires_grad_()], "lr": rate} for part, rate in zip(free, rates, strict=True)]
    # One splat's share of the mean over pixels is far below the usual epsilon.
    optimizer = torch.optim.Adam(groups, eps=1e-15, fused=True)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, LAST_RATE_SHARE ** (1 / steps))

    def current() -> Gaussians:
        rotations = F.normalize(free.rotations, dim=-1)
        return free._replace(rotations=rotations, scales=free.scales.exp(), opacities=free.opacities.sigmoid())

    generator = torch.Generator().manual_seed(0)
    rounds = [torch.randperm(len(cameras), generator=generator) for _ in range(0, steps, len(cameras))]
    for view in torch.cat(rounds)[:steps].tolist():
        optimizer.zero_grad()
        F.l1_loss(rasterize(current(), cameras[view : view + 1]), images[view] / 255).backward()
        optimizer.step()
        schedule.step()
        with torch.no_grad():
            free.colors.clamp_(0, 1)
            free.scales.clamp_(min=smallest)
    result = current()
    return Splats(*(part[result.opacities > MIN_OPACITY].detach().cpu().numpy() for part in result))


def rasterize_with_gsplat(gaussians: Gaussians, camera: Cameras) -> Float[Tensor, "height width 4"]:
    from gsplat import rasterization

    camera_from_world = torch.linalg.inv_ex(camera.world_from_camera).inverse
    color, opacity, _ = rasterization(
        *gaussians, camera_from_world, camera.intrinsics, camera.width, camera.height, eps2d=DILATION, packed=False
    )
    return torch.cat([color[0], opacity[0]], dim=-1)


@cache
def gsplat_is_ready() -> bool:
    """It compiles gsplat's kernels if that has not been done, and says so once if it cannot."""
    log.info("Loading gsplat to refine the splats. The first time, it compiles for some minutes.")
    try:
        with redirect_stdout(io.StringIO()):  # It has its own words for a missing compiler.
            kernels = import_module("gsplat.cuda._backend")._C
    except (ImportError, OSError, RuntimeError):
        kernels = None
    if kernels is None:
        log.warning(
            "The splats are not refined, since gsplat could not compile: install the nvcc of CUDA %s and a C++ "
            "compiler, or pass --no-refine-splats.",
            torch.version.cuda,
        )
    return kernels is not None
