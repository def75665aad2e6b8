"""Indoor mAP and mAR, as in ScanNet's detection papers."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from jaxtyping import Bool

from nerfdets_ns.geometry.boxes import Boxes, same_class_iou

THRESHOLDS = (0.25, 0.5, 0.7)


def score_boxes(rooms: Iterable[tuple[Boxes, Boxes]], classes: Sequence[str]) -> dict[str, float]:
    """`mAP_0.25`, `chair_AR_0.50` and the like, from each room's detections and true boxes.

    Classes that have no true box are left out. With no true box at all, the result is empty.
    """
    matched = [(found, truth, _hits(found, truth)) for found, truth in rooms]
    if not any(len(truth) for _, truth, _ in matched):
        return {}
    order = torch.cat([found.score for found, _, _ in matched]).argsort(descending=True, stable=True).numpy()
    labels = torch.cat([found.label for found, _, _ in matched]).numpy()[order]
    hits = np.concatenate([hits for _, _, hits in matched])[order]
    true_counts = torch.cat([truth.label for _, truth, _ in matched]).bincount().tolist()
    means, per_class = {}, {}
    for column, threshold in enumerate(THRESHOLDS):
        areas = {
            classes[label]: _precision_and_recall(hits[labels == label, column], count)
            for label, count in enumerate(true_counts)
            if count
        }
        for index, metric in enumerate(("AP", "AR")):
            means[f"m{metric}_{threshold:.2f}"] = float(np.mean([pair[index] for pair in areas.values()]))
            per_class |= {f"{name}_{metric}_{threshold:.2f}": pair[index] for name, pair in areas.items()}
    return means | per_class


def _hits(found: Boxes, truth: Boxes) -> Bool[np.ndarray, "box threshold"]:
    """Each detection tries only the true box that it overlaps most, and the best score to try it takes it."""
    hits = np.zeros((len(found), len(THRESHOLDS)), dtype=bool)
    if len(truth) == 0:
        return hits
    order = found.score.argsort(descending=True, stable=True)
    iou, nearest = same_class_iou(found[order].to(torch.float64), truth.to(torch.float64)).max(dim=1)
    for column, threshold in enumerate(THRESHOLDS):
        close = iou > threshold
        _, first_to_try = np.unique(nearest[close].numpy(), return_index=True)
        hits[order[close].numpy()[first_to_try], column] = True
    return hits


def _precision_and_recall(hits: Bool[np.ndarray, " box"], true_count: int) -> tuple[float, float]:
    """Average precision over all points of the curve, and the final recall."""
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[hits].sum() / true_count), float(hits.sum() / true_count)
