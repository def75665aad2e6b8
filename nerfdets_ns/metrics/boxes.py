"""Indoor mAP and mAR, as in ScanNet's detection papers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float

from nerfdets_ns.geometry.boxes import Boxes, same_class_iou

THRESHOLDS = (0.25, 0.5, 0.7)


@dataclass(frozen=True)
class Curve:
    """Precision against recall, for one class at one threshold."""

    hits: Bool[np.ndarray, " box"]
    """Whether each detection is right, from the highest score down."""
    true_count: int

    @property
    def recall(self) -> Float[np.ndarray, " box"]:
        return self.hits.cumsum() / self.true_count

    @property
    def envelope(self) -> Float[np.ndarray, " box"]:
        """The best precision at each recall or a higher one."""
        precision = self.hits.cumsum() / np.arange(1, len(self.hits) + 1)
        return np.maximum.accumulate(precision[::-1])[::-1]

    @property
    def average_precision(self) -> float:
        return float(self.envelope[self.hits].sum() / self.true_count)

    @property
    def final_recall(self) -> float:
        return float(self.hits.sum() / self.true_count)


def score_boxes(rooms: Iterable[tuple[Boxes, Boxes]], classes: Sequence[str]) -> dict[str, float]:
    """`mAP_0.25`, `chair_AR_0.50` and the like, from each room's detections and true boxes.

    Classes that have no true box are left out. With no true box at all, the result is empty.
    """
    return score_curves(class_curves(rooms, classes))


def class_curves(rooms: Iterable[tuple[Boxes, Boxes]], classes: Sequence[str]) -> dict[str, list[Curve]]:
    """For each class that has a true box, at each of the thresholds."""
    matched = [(found, truth, hits_of(found, truth)) for found, truth in rooms]
    if not matched:
        return {}
    order = torch.cat([found.score for found, _, _ in matched]).argsort(descending=True, stable=True).numpy()
    labels = torch.cat([found.label for found, _, _ in matched]).numpy()[order]
    hits = np.concatenate([hits for _, _, hits in matched])[order]
    true_counts = torch.cat([truth.label for _, truth, _ in matched]).bincount().tolist()
    return {
        classes[label]: [Curve(column, count) for column in hits[labels == label].T]
        for label, count in enumerate(true_counts)
        if count
    }


def score_curves(curves: dict[str, list[Curve]]) -> dict[str, float]:
    means, per_class = {}, {}
    for threshold, column in zip(THRESHOLDS, zip(*curves.values(), strict=True), strict=False):
        areas = {"AP": [one.average_precision for one in column], "AR": [one.final_recall for one in column]}
        for metric, values in areas.items():
            means[f"m{metric}_{threshold:.2f}"] = float(np.mean(values))
            per_class |= {f"{name}_{metric}_{threshold:.2f}": value for name, value in zip(curves, values, strict=True)}
    return means | per_class


def hits_of(found: Boxes, truth: Boxes) -> Bool[np.ndarray, "box threshold"]:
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
