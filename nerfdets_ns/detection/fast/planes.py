"""Flat things, such as pictures and hobs, are moved to the plane on which the photos agree.

Patches place a surface to a few centimetres, which is more than such a thing is thick. Pixels do ten times better.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import Cameras, in_view, project

THICKEST_METRES, NARROWEST_METRES = 0.11, 0.2
REACH_METRES, STEPS = 0.15, 41
SAMPLES = 24
VIEWS = 8
MIN_AGREEMENT = 0.3
MIN_SCORE = 0.05
FACE = 0.2
"""Where the visible surface lies, in thicknesses from the middle of the box."""


def snapped(
    boxes: Boxes,
    cameras: Cameras,
    grey: Float[Tensor, "view height width"],
    log_depth: Float[Tensor, "view row column"],
) -> Boxes:
    sides, order = boxes.size.sort(dim=-1)
    flat = (sides[:, 0] < THICKEST_METRES) & (sides[:, 1] > NARROWEST_METRES) & (boxes.score > MIN_SCORE)
    center, rotation = boxes.center.clone(), boxes.rotation
    for box in flat.nonzero()[:, 0].tolist():
        normal, *along = rotation[box].T[order[box]]
        steps = torch.linspace(-0.56, 0.56, SAMPLES, device=center.device)
        face = center[box] + torch.cartesian_prod(steps, steps) * sides[box, 1:] @ torch.stack(along)
        views, seen, side = _best_views(face, normal, cameras, log_depth)
        if (
            len(views) > 1
            and (shift := _best_shift(face, side * normal, cameras[views], grey[views], seen)) is not None
        ):
            center[box] += side * normal * (shift - FACE * sides[box, 0])
    return replace(boxes, center=center)


def _best_views(
    face: Float[Tensor, "point 3"], normal: Float[Tensor, "3"], cameras: Cameras, log_depth: Tensor
) -> tuple[Tensor, Float[Tensor, "chosen point"], float]:
    """The views that show most of the face, all from one side; what each sees of it; and which side that is."""
    sights = cameras.positions - face.mean(0)
    near = sights.norm(dim=-1).topk(min(len(cameras), 12 * VIEWS), largest=False).indices
    pixels, depth = project(face, cameras[near])
    hidden = depth.clamp(min=1e-3).log() - _sampled(log_depth[near], pixels, cameras) > 0.2
    seen = (in_view(pixels, depth, cameras) & ~hidden).float()
    facing = F.normalize(sights[near], dim=-1) @ normal
    worth = seen.mean(1) * facing / sights[near].norm(dim=-1).clamp(min=1)
    side = 1.0 if worth.sum() > 0 else -1.0
    best = (side * worth).topk(min(VIEWS, len(near))).indices
    best = best[(seen[best].mean(1) > 0.3) & (side * facing[best] > 0.2)]
    return near[best], seen[best], side


def _best_shift(
    face: Float[Tensor, "point 3"],
    normal: Float[Tensor, "3"],
    cameras: Cameras,
    grey: Float[Tensor, "view height width"],
    seen: Float[Tensor, "view point"],
) -> float | None:
    """Along the normal, to where the views' fine detail correlates best. None if it nowhere does."""
    shifts = torch.linspace(-REACH_METRES, REACH_METRES, STEPS, device=face.device)
    pixels, _ = project((face + shifts[:, None, None] * normal).flatten(0, 1), cameras)
    looks = _sampled(grey, pixels, cameras).view(len(cameras), STEPS, SAMPLES, SAMPLES)
    band = (torch.arange(SAMPLES)[:, None] - torch.arange(SAMPLES)).abs().le(2).to(looks)
    blur = band / band.sum(1, keepdim=True)
    detail = (looks - blur @ looks @ blur.T).flatten(2).transpose(0, 1) * seen
    energy = detail.square() @ seen.T
    correlation = detail @ detail.mT / (energy * energy.mT + 1e-4).sqrt()
    # Views from one place agree at any shift, so a pair counts by how far apart it stands.
    towards = F.normalize(cameras.positions - face.mean(0), dim=-1)
    weights = (3 * torch.cdist(towards, towards)).tanh() * (seen @ seen.T)
    agreement = (correlation * weights).sum((1, 2)) / weights.sum().clamp(min=SAMPLES**2 / 4)
    best = int((agreement - 0.1 * (shifts / REACH_METRES).square()).argmax())
    if agreement[best] < MIN_AGREEMENT or best in (0, STEPS - 1):
        return None
    around = slice(best - 1, best + 2)
    return float((30 * agreement[around]).softmax(0) @ shifts[around])


def _sampled(
    maps: Float[Tensor, "view row column"], pixels: Float[Tensor, "view point 2"], cameras: Cameras
) -> Float[Tensor, "view point"]:
    grid = 2 * pixels / pixels.new_tensor([cameras.width, cameras.height]) - 1
    return F.grid_sample(maps[:, None], grid[:, None], padding_mode="border", align_corners=False)[:, 0, 0]
