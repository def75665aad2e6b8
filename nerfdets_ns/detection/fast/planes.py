"""Flat things, such as pictures and hobs, are moved to the plane on which the photos agree.

Patches place a surface to a few centimetres, which is more than such a thing is thick. Pixels do ten times better.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import Cameras, in_view, project_by

THICKEST_METRES, NARROWEST_METRES = 0.11, 0.2
REACH_METRES, STEPS = 0.15, 41
SAMPLES = 24
VIEWS = 8
MIN_AGREEMENT = 0.3
MIN_SCORE = 0.05
BOXES_PER_PASS = {"cpu": 1, "cuda": 64}
FACE = 0.2
"""Where the visible surface lies, in thicknesses from the middle of the box."""


def snapped(
    boxes: Boxes,
    cameras: Cameras,
    grey: Float[Tensor, "view height width"],
    log_depth: Float[Tensor, "view row column"],
) -> Boxes:
    """The boxes may be on the CPU while the views are on a GPU."""
    sides, order = boxes.size.sort(dim=-1)
    flat = (sides[:, 0] < THICKEST_METRES) & (sides[:, 1] > NARROWEST_METRES) & (boxes.score > MIN_SCORE)
    if not flat.any():
        return boxes
    center, axes = boxes.center.clone(), boxes.rotation.mT.take_along_dim(order[..., None], dim=1)
    frames = torch.cat([center[:, None], axes[:, :1], sides[:, 1:, None] * axes[:, 1:]], dim=1)
    steps, projections = torch.linspace(-0.56, 0.56, SAMPLES, device=grey.device), cameras.image_from_world
    for few in flat.nonzero()[:, 0].split(BOXES_PER_PASS.get(grey.device.type, 1)):
        middle, normal, spans = frames[few].to(grey.device).split([1, 1, 2], dim=1)
        face = middle + torch.cartesian_prod(steps, steps) @ spans
        views, seen, side = _best_views(face, normal, cameras, projections, log_depth)
        agreement = _agreement(face, side[..., None] * normal, cameras, projections, grey, views, seen)
        shift = _best_shift(agreement.to(center))
        center[few] += side.to(center) * axes[few, 0] * (shift - FACE * sides[few, 0]).nan_to_num()[:, None]
    return replace(boxes, center=center)


def _best_views(
    face: Float[Tensor, "box point 3"],
    normal: Float[Tensor, "box 1 3"],
    cameras: Cameras,
    projections: Float[Tensor, "view 3 4"],
    log_depth: Float[Tensor, "view row column"],
) -> tuple[Int[Tensor, "box chosen"], Float[Tensor, "box chosen point"], Float[Tensor, "box 1"]]:
    """The views that show most of each face, all from one side; what each sees of it; and which side that is.

    A view that is of no use sees nothing.
    """
    sights = cameras.positions - face.mean(1, keepdim=True)
    distance, near = sights.norm(dim=-1).topk(min(len(cameras), 12 * VIEWS), largest=False)
    pixels, depth = project_by(face[:, None], projections[near])
    hidden = depth.clamp(min=1e-3).log() - _sampled(log_depth[near], pixels, cameras) > 0.2
    seen = (in_view(pixels, depth, cameras) & ~hidden).float()
    share, facing = seen.mean(-1), (F.normalize(sights, dim=-1) * normal).sum(-1).gather(1, near)
    worth = share * facing / distance.clamp(min=1)
    side = 2.0 * (worth.sum(1, keepdim=True) > 0) - 1
    best = (side * worth).topk(min(VIEWS, len(cameras))).indices
    useful = ((share > 0.3) & (side * facing > 0.2)).gather(1, best)
    return near.gather(1, best), seen.take_along_dim(best[..., None], dim=1) * useful[..., None], side


def _agreement(
    face: Float[Tensor, "box point 3"],
    normal: Float[Tensor, "box 1 3"],
    cameras: Cameras,
    projections: Float[Tensor, "view 3 4"],
    grey: Float[Tensor, "view height width"],
    views: Int[Tensor, "box chosen"],
    seen: Float[Tensor, "box chosen point"],
) -> Float[Tensor, "box step"]:
    """How well the views' fine detail correlates, at each shift along the normal."""
    shifted = face[:, None] + _shifts(face.device)[:, None, None] * normal[:, None]
    pixels, _ = project_by(shifted.flatten(1, 2)[:, None], projections[views])
    looks = _sampled(grey[views], pixels, cameras).unflatten(-1, (STEPS, SAMPLES, SAMPLES))
    band = looks.new_ones(SAMPLES, SAMPLES).triu(-2).tril(2)
    blur = band / band.sum(1, keepdim=True)
    detail = (looks - blur @ looks @ blur.T).flatten(3).transpose(1, 2) * seen[:, None]
    energy = detail.square() @ seen[:, None].mT
    correlation = detail @ detail.mT / (energy * energy.mT + 1e-4).sqrt()
    # Views from one place agree at any shift, so a pair counts by how far apart it stands.
    towards = F.normalize(cameras.positions[views] - face.mean(1, keepdim=True), dim=-1)
    weights = ((3 * torch.cdist(towards, towards)).tanh() * (seen @ seen.mT))[:, None]
    return (correlation * weights).sum((2, 3)) / weights.sum((2, 3)).clamp(min=SAMPLES**2 / 4)


def _best_shift(agreement: Float[Tensor, "box step"]) -> Float[Tensor, " box"]:
    """NaN where the views nowhere agree."""
    shifts = _shifts(agreement.device)
    best = (agreement - 0.1 * (shifts / REACH_METRES).square()).argmax(1, keepdim=True)
    around = best.clamp(1, STEPS - 2) + best.new_tensor([-1, 0, 1])
    peak = agreement.gather(1, around)
    sound = (peak[:, 1] >= MIN_AGREEMENT) & (around[:, 1] == best[:, 0])
    return ((30 * peak).softmax(1) * shifts[around]).sum(1).where(sound, torch.nan)


def _shifts(device: torch.device) -> Float[Tensor, " step"]:
    return torch.linspace(-REACH_METRES, REACH_METRES, STEPS, device=device)


def _sampled(
    maps: Float[Tensor, "box view row column"], pixels: Float[Tensor, "box view point 2"], cameras: Cameras
) -> Float[Tensor, "box view point"]:
    grid = (pixels * pixels.new_tensor([2 / cameras.width, 2 / cameras.height]) - 1).flatten(0, 1)[:, None]
    samples = F.grid_sample(maps.flatten(0, 1)[:, None], grid, padding_mode="border", align_corners=False)
    return samples.view(pixels.shape[:-1])
