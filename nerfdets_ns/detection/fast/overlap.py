"""Comparing boxes whose classes, thicknesses and ways of being described may differ."""

from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.geometry.boxes import Boxes, same_class_iou

MIN_SIDE_METRES = 0.16
"""Boxes are matched and scored as if they were at least this thick, or a centimetre would decide."""


def thickened(boxes: Boxes) -> Boxes:
    return replace(boxes, size=boxes.size.clamp(min=MIN_SIDE_METRES))


def any_class_iou(first: Boxes, second: Boxes) -> Float[Tensor, "first second"]:
    first, second = (replace(thickened(boxes), label=torch.zeros_like(boxes.label)) for boxes in (first, second))
    return same_class_iou(first, second)


def aligned(boxes: Boxes, yaw: Float[Tensor, " box"] | float = 0.0) -> Boxes:
    """The same boxes, each described with the yaw that is nearest to the given one."""
    quarters = ((boxes.yaw - yaw) / (torch.pi / 2)).round()
    size = torch.where(quarters[:, None] % 2 == 1, boxes.size[:, [1, 0, 2]], boxes.size)
    return replace(boxes, size=size, yaw=boxes.yaw - quarters * torch.pi / 2)
