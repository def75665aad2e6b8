"""A class, a centreness and a box at each point, and their decoding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from nerfdets_ns.detection.grid import SCALES, as_rows
from nerfdets_ns.geometry.boxes import Boxes, suppress_overlaps, turn
from nerfdets_ns.ops.conv import conv3d

CLASS_PRIOR = 0.01
CANDIDATES_PER_SCALE = 1000


@dataclass(frozen=True)
class Predictions:
    class_logits: Float[Tensor, "point label"]
    centerness_logits: Float[Tensor, " point"]
    regression: Float[Tensor, "point channel"]
    """The box branch's raw output: six log distances and, if boxes have one, the yaw."""
    distances: Float[Tensor, "point 6"]
    """To the box's faces, in its own frame: x-, x+, y-, y+, z-, z+."""

    @property
    def oriented(self) -> bool:
        return self.regression.shape[1] > 6

    @property
    def yaw(self) -> Float[Tensor, " point"]:
        return self.regression[:, 6] if self.oriented else torch.zeros_like(self.centerness_logits)

    def boxes(self, points: Float[Tensor, "point 3"], chosen: Int[Tensor, " box"]) -> Boxes:
        """The boxes that the chosen points predict, each with its best class."""
        below, above = self.distances[chosen].unflatten(-1, (3, 2)).unbind(-1)
        yaw = self.yaw[chosen]
        score, label = self.scores(chosen).max(dim=-1)
        return Boxes(points[chosen] + turn((above - below) / 2, yaw), below + above, yaw, label, score)

    def scores(self, chosen: Int[Tensor, " box"] | slice) -> Float[Tensor, "box label"]:
        return self.class_logits[chosen].sigmoid() * self.centerness_logits[chosen, None].sigmoid()


class Head(nn.Module):
    """Three convolutions that the scales share."""

    def __init__(self, width: int, classes: int, oriented: bool) -> None:
        super().__init__()
        self.classifier = nn.Conv3d(width, classes, 3, padding=1)
        self.centerness = nn.Conv3d(width, 1, 3, padding=1, bias=False)
        self.regression = nn.Conv3d(width, 7 if oriented else 6, 3, padding=1, bias=False)
        self.scale_gains = nn.Parameter(torch.ones(SCALES))
        for conv in (self.classifier, self.centerness, self.regression):
            nn.init.normal_(conv.weight, std=0.01)
        nn.init.constant_(self.get_parameter("classifier.bias"), math.log(CLASS_PRIOR / (1 - CLASS_PRIOR)))

    def forward(self, volumes: Sequence[Tensor]) -> Predictions:
        convs = (self.classifier, self.centerness, self.regression)
        # One wide convolution is much faster than three narrow ones.
        weight = torch.cat([conv.weight for conv in convs])
        rows = [as_rows(conv3d(volume, weight)) for volume in volumes]
        gains = torch.cat([gain.expand(len(scale), 1) for gain, scale in zip(self.scale_gains, rows, strict=True)])
        class_logits, centerness, regression = torch.cat(rows).split([conv.out_channels for conv in convs], dim=1)
        return Predictions(
            class_logits=class_logits + self.get_parameter("classifier.bias"),
            centerness_logits=centerness[:, 0],
            regression=regression,
            distances=torch.exp(gains * regression[:, :6]),
        )


def decode(
    predictions: Predictions,
    points: Float[Tensor, "point 3"],
    seen: Bool[Tensor, " point"],
    points_per_scale: list[int],
    min_score: float,
    nms_iou: float,
) -> Boxes:
    """The best points of each scale, thinned by NMS."""
    scores = predictions.scores(slice(None)).amax(dim=-1) * seen
    scales = torch.arange(len(points), device=points.device).split(points_per_scale)
    best = torch.cat([scale[scores[scale].topk(min(CANDIDATES_PER_SCALE, len(scale))).indices] for scale in scales])
    boxes = predictions.boxes(points, best[scores[best] > min_score])
    # Untrained weights can overflow the exponential, or underflow it.
    boxes = boxes[(boxes.volume.isfinite() & (boxes.volume > 0)).nonzero()[:, 0]]
    # A GPU compares all pairs sooner than it is asked about a few.
    return suppress_overlaps(boxes, nms_iou, block=SCALES * CANDIDATES_PER_SCALE if points.is_cuda else 256)
