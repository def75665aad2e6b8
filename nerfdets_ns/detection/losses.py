"""Which point learns which box, and the losses of NeRF-DetS equation 2."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor

from nerfdets_ns.detection.field import Rendering
from nerfdets_ns.detection.head import Predictions
from nerfdets_ns.geometry.boxes import Boxes, paired_iou, turn
from nerfdets_ns.scene import RayTargets

MIN_POINTS_AT_SCALE = 27
POINTS_PER_BOX = 18


@dataclass(frozen=True)
class Assignment:
    """The points that should predict a box, with that box and with how central they are in it."""

    points: Int[Tensor, " positive"]
    boxes: Boxes
    centerness: Float[Tensor, " positive"]

    def __getitem__(self, positives: Bool[Tensor, " positive"]) -> "Assignment":
        return Assignment(self.points[positives], self.boxes[positives], self.centerness[positives])


def assign(points: Float[Tensor, "point 3"], points_per_scale: list[int], boxes: Boxes) -> Assignment:
    """A box takes its most central points, at the coarsest scale that still resolves it. Small boxes go first."""
    if len(boxes) == 0:
        return Assignment(boxes.label, boxes, boxes.score)
    from_center = turn(points[:, None] - boxes.center, -boxes.yaw).abs()
    to_near_face, to_far_face = boxes.size / 2 - from_center, boxes.size / 2 + from_center
    inside = (to_near_face > 0).all(dim=-1)
    resolved = torch.stack([scale.sum(0) for scale in inside.split(points_per_scale)]) >= MIN_POINTS_AT_SCALE
    best_scale = (resolved.cumprod(dim=0).sum(0) - 1).clamp(min=0)
    scale = torch.repeat_interleave(torch.tensor(points_per_scale, device=points.device))
    centerness = (to_near_face / to_far_face).prod(dim=-1).sqrt().where(inside & (scale[:, None] == best_scale), -1)
    central = centerness > centerness.topk(POINTS_PER_BOX + 1, dim=0).values[-1]
    (positives,) = central.any(dim=1).nonzero(as_tuple=True)
    owners = boxes.volume.where(central[positives], torch.inf).argmin(dim=1)
    return Assignment(positives, boxes[owners], centerness[positives, owners])


def detection_losses(
    predictions: Predictions, points: Float[Tensor, "point 3"], seen: Bool[Tensor, " point"], assignment: Assignment
) -> dict[str, Tensor]:
    """One stage's losses, over the points that some view sees."""
    from torchvision.ops import sigmoid_focal_loss  # It takes as long to import as torch does.

    positives = assignment[seen[assignment.points]]
    count = max(1, len(positives.points))
    one_hot = torch.zeros_like(predictions.class_logits)
    one_hot[positives.points, positives.boxes.label] = 1
    focal = sigmoid_focal_loss(predictions.class_logits, one_hot, alpha=0.25, gamma=2)
    logits = predictions.centerness_logits[positives.points]
    iou = paired_iou(predictions.boxes(points, positives.points), positives.boxes)
    losses = {
        "class": (focal * seen[:, None]).sum() / count,
        "centerness": F.binary_cross_entropy_with_logits(logits, positives.centerness, reduction="sum") / count,
        "box": _weighted_mean(1 - iou, positives.centerness),
    }
    if predictions.oriented:
        # IoU alone settles on square boxes, whose yaw then drifts. A quarter turn only swaps a box's sides, so the
        # target is the equivalent yaw nearest to the walls'.
        target = (positives.boxes.yaw + torch.pi / 4) % (torch.pi / 2) - torch.pi / 4
        losses["yaw"] = _weighted_mean((predictions.yaw[positives.points] - target).square(), positives.centerness)
    return losses


def field_losses(rendering: Rendering, targets: RayTargets) -> dict[str, Tensor]:
    losses = {"color": _weighted_mean((rendering.color - targets.color).square().sum(-1), rendering.supported)}
    measured = targets.depth > 0
    if measured.any():
        losses["depth"] = _weighted_mean((rendering.depth - targets.depth).abs(), rendering.supported & measured)
    return losses


def _weighted_mean(values: Float[Tensor, " item"], weights: Tensor) -> Float[Tensor, ""]:
    return (values * weights).sum() / (weights.sum() + 1e-6)
