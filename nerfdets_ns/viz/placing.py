"""What the point cloud tells an editor: where a click lands, where the floor is, and how large a new box should be."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.geometry.boxes import turn
from nerfdets_ns.viz.draft import MIN_SIDE_METRES, Box, packed

CLICK_RADIANS = 0.006
FLOOR_QUANTILE = 0.02
FLOOR_THICKNESS_METRES = 0.04
FLOOR_DOUBT_METRES = 0.6
"""A room's floor is this near to 0. If its lowest points are not, the floor was not filmed."""
NEW_SIZE_METRES = (0.5, 0.5, 0.5)
MIN_POINTS = 20


def floor_height(points: Float[Tensor, "point 3"]) -> float:
    lowest = float(points[:, 2].quantile(FLOOR_QUANTILE)) if len(points) else 0.0
    return lowest if abs(lowest) < FLOOR_DOUBT_METRES else 0.0


def boxes_on_ray(boxes: Sequence[Box], origin: Float[Tensor, "3"], direction: Float[Tensor, "3"]) -> list[int]:
    """The boxes that a ray meets, smallest first, so that a cup can be picked from within a shelf."""
    every = packed(boxes)
    start, step = turn(origin - every.center, -every.yaw), turn(direction.double(), -every.yaw)
    crossings = torch.stack([(side - start) / step for side in (-every.size / 2, every.size / 2)])
    enter, leave = crossings.amin(0).amax(1), crossings.amax(0).amin(1)
    return sorted(((enter <= leave) & (leave > 0)).nonzero()[:, 0].tolist(), key=every.volume.tolist().__getitem__)


def clicked_point(
    points: Float[Tensor, "point 3"], floor: float, origin: Float[Tensor, "3"], direction: Float[Tensor, "3"]
) -> Float[Tensor, "3"] | None:
    """Where a ray with a unit direction first meets the points, or else the floor."""
    reach = (points - origin) @ direction
    aside = (points - origin - reach[:, None] * direction).norm(dim=1)
    met = reach[aside < CLICK_RADIANS * reach]
    distance = met.min() if len(met) else (floor - origin[2]) / direction[2]
    return origin + distance * direction if 0 < distance < torch.inf else None


def new_box(label: str, point: Float[Tensor, "3"], floor: float, known: Sequence[Box]) -> Box:
    """Like the known box of its class that has the middle volume. It stands on the floor unless it hangs far above."""
    alike = sorted(
        (box for box in known if box.label == label), key=lambda box: box.size[0] * box.size[1] * box.size[2]
    )
    x, y, z = point.tolist()
    model = alike[len(alike) // 2] if alike else Box(label, (x, y, z), NEW_SIZE_METRES)
    box = replace(model, center=(x, y, z))
    return box.standing_on(floor) if z - floor < 1.5 * box.size[2] else box


def tightened(box: Box, points: Float[Tensor, "point 3"], floor: float) -> Box:
    """Shrunk onto the points in it. The floor's points do not count, but a box that reaches the floor keeps to it."""
    whole, lowest = packed([box]), floor + FLOOR_THICKNESS_METRES
    local = turn(points[points[:, 2] > lowest] - whole.center, -whole.yaw)
    local = local[(local.abs() <= whole.size / 2).all(1)]
    if len(local) < MIN_POINTS:
        return box
    low, high = local.quantile(local.new_tensor([0.005, 0.995]), dim=0)
    if box.center[2] - box.size[2] / 2 < lowest:
        low[2] = floor - box.center[2]
    center = whole.center + turn((low + high) / 2, whole.yaw)
    return replace(box, center=tuple(center[0].tolist()), size=tuple((high - low).clamp(min=MIN_SIDE_METRES).tolist()))
