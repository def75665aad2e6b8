"""One box on the photos that see it best, to judge its fit by."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from nerfdets_ns.data.frames import spread_evenly
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import Cameras, in_view, project
from nerfdets_ns.scene import Views
from nerfdets_ns.viz.drawing import Picture, draw_boxes

MAX_CANDIDATES, MAX_POINTS = 200, 4000
MARGIN = 1.4
LINE_SHARE = 1 / 220
MIN_SHARE_OF_PHOTO = 0.35


def best_views(box: Boxes, cameras: Cameras, points: Float[Tensor, "point 3"], count: int) -> list[int]:
    """Views that hold much of the box, with little in front of it, from different sides. There may be fewer."""
    candidates = spread_evenly(len(cameras), MAX_CANDIDATES)
    cameras, box = cameras[candidates], box.to(torch.float32)
    seen = in_view(*project(torch.cat([box.corners()[0], box.center]), cameras), cameras).float().mean(1)
    sight, radius = box.center - cameras.positions, box.size.norm() / 2
    distance, sight = sight.norm(dim=1), normalize(sight, dim=1)

    offsets = points[spread_evenly(len(points), MAX_POINTS)] - cameras.positions[:, None]
    reach = (offsets * sight[:, None]).sum(-1)
    in_line = (offsets - reach[..., None] * sight[:, None]).norm(dim=-1) < reach * (radius / 2 / distance)[:, None]
    blocked = (in_line & (reach < (distance - radius)[:, None])).sum(1) / in_line.sum(1).clamp(min=1)

    merit, chosen = seen.square() * (1.05 - blocked).square() * (radius / distance).clamp(max=0.4).sqrt(), []
    while len(chosen) < count and merit.max() > 0:
        best = int(merit.argmax())
        chosen.append(candidates[best])
        merit = merit * (1.1 - sight @ sight[best]).clamp(max=1)
        merit[best] = 0
    return chosen


def close_up(view: Views, box: Boxes, classes: Sequence[str]) -> Picture:
    """The part of one photo that lies around the box, in the photo's proportions."""
    pixels, _ = project(box.corners()[0].float(), view.cameras)
    low, high = (pixels[0] / torch.tensor([view.cameras.width, view.cameras.height])).clamp(0, 1).aminmax(dim=0)
    share = float((MARGIN * (high - low).max()).clamp(MIN_SHARE_OF_PHOTO, 1))
    photo, thickness = view.images[0].permute(1, 2, 0).numpy(), round(LINE_SHARE * share * view.cameras.width)
    picture = draw_boxes(photo, view.cameras, box, classes, scores=False, thickness=thickness)
    extent = torch.tensor(picture.shape[1::-1])
    left, top = (((low + high - share) / 2).clamp(0, 1 - share) * extent).long().tolist()
    width, height = (share * extent).long().tolist()
    return picture[top : top + height, left : left + width]
