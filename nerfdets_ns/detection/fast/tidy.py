"""From scored boxes to one box and one name an object."""

from dataclasses import replace

import torch

from nerfdets_ns.detection.fast.overlap import any_class_iou, thickened
from nerfdets_ns.geometry.boxes import Boxes, greedy_survivors

SAME_OBJECT_IOU = 0.25
SAME_OBJECT_SHARE = 0.55
"""Or this much of the smaller box lies in the larger."""
TWO_NAMES_IOU = 0.4
DEMOTION = 0.1
"""An object's second name keeps this share of its score: enough to be scored, too little to be shown."""


def tidied(boxes: Boxes) -> Boxes:
    """Best first."""
    boxes = boxes[boxes.score.argsort(descending=True, stable=True)]
    iou, volume = any_class_iou(boxes, boxes), thickened(boxes).volume
    shared = iou * (volume[:, None] + volume) / (1 + iou) / torch.minimum(volume[:, None], volume)
    kin = boxes.label[:, None] == boxes.label
    kept = greedy_survivors(kin & ((iou > SAME_OBJECT_IOU) | (shared > SAME_OBJECT_SHARE)))
    boxes = boxes[kept]
    named = greedy_survivors(iou[kept][:, kept] > TWO_NAMES_IOU)
    boxes = replace(boxes, score=boxes.score.where(named, DEMOTION * boxes.score))
    return boxes[boxes.score.argsort(descending=True, stable=True)]
