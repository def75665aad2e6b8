"""The pictures of `score --out`: precision against recall, and the worst scenes."""

import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Polygon
from torch import Tensor

from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.geometry.boxes import Boxes, same_class_iou
from nerfdets_ns.metrics.boxes import THRESHOLDS, Curve, hits_of, score_boxes

CURVES_FILE, WORST_FILE = "precision_recall.png", "worst.png"
WORST_SCENES, MAX_CURVES = 6, 100
OUTCOMES = {"right": "#2e9e4f", "false alarm": "#e03c31", "missed": "#2d6cdf"}


def write_curves(path: Path, curves: Mapping[str, Sequence[Curve]]) -> None:
    """One chart for each of the commonest classes, with a curve for each threshold."""
    names = sorted(curves, key=lambda name: -curves[name][0].true_count)[:MAX_CURVES]
    figure, charts = _charts(len(names), inches=2.6)
    for chart, name in zip(charts, names, strict=True):
        for threshold, curve in zip(THRESHOLDS, curves[name], strict=True):
            recall, precision = np.r_[0, curve.recall, curve.final_recall], np.r_[1, curve.envelope, 0]
            chart.step(recall, precision, label=f"AP@{threshold:.2f}: {curve.average_precision:.2f}")
        chart.set(xlim=(0, 1.03), ylim=(0, 1.03))
        chart.set_title(f"{name} ({curves[name][0].true_count})", parse_math=False)
        chart.legend(loc="lower left", fontsize="x-small")
    figure.supxlabel("recall")
    figure.supylabel("precision")
    _save(figure, path)


def write_worst_rooms(path: Path, rooms: Mapping[str, tuple[Boxes, Boxes]], classes: Sequence[str]) -> None:
    """From above. Each room has detections and true boxes, and shows as many of the best as there are true ones."""
    scores = {name: score_boxes([pair], classes)["mAP_0.25"] for name, pair in rooms.items() if len(pair[1])}
    worst = sorted(scores, key=scores.__getitem__)[:WORST_SCENES]
    figure, charts = _charts(len(worst), inches=5)
    for chart, name in zip(charts, worst, strict=True):
        found, truth = rooms[name]
        found = found[found.score.argsort(descending=True, stable=True)[: len(truth)]]
        right = found.label.new_tensor(hits_of(found, truth)[:, 0]).bool()
        missed = ~(same_class_iou(found[right], truth) > THRESHOLDS[0]).any(0)
        _outline(chart, found[right], classes, OUTCOMES["right"])
        _outline(chart, found[~right], classes, OUTCOMES["false alarm"])
        _outline(chart, truth[missed], classes, OUTCOMES["missed"], dashed=True)
        chart.set(aspect="equal", adjustable="datalim", xticks=[], yticks=[])
        chart.autoscale()
        chart.set_title(f"{name}: mAP@.25 {scores[name]:.2f}", parse_math=False)
    keys = [Patch(color=color, label=outcome) for outcome, color in OUTCOMES.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    _save(figure, path)


def write_worst_objects(path: Path, objects: Mapping[str, UInt8[Tensor, "2 3 height width"]]) -> None:
    """By title: a render and its photo."""
    figure, charts = _charts(len(objects), inches=4, height=0.6)
    for chart, (title, pair) in zip(charts, objects.items(), strict=True):
        chart.imshow(np.hstack(list(pair.permute(0, 2, 3, 1).numpy())))
        chart.set_title(title, parse_math=False)
        chart.set_axis_off()
    figure.suptitle("Each object's worst render, and the photo")
    _save(figure, path)


def _outline(chart: Axes, boxes: Boxes, classes: Sequence[str], color: str, *, dashed: bool = False) -> None:
    """A dashed box has its name at a corner, since another box often lies on it."""
    for corners, label in zip(boxes.corners()[:, :4, :2].numpy(), boxes.label.tolist(), strict=True):
        line = "--" if dashed else "-"
        chart.add_patch(Polygon(corners, facecolor=(color, 0.1), edgecolor=color, linewidth=1.5, linestyle=line))
        x, y = corners[0] if dashed else corners.mean(0)
        chart.text(x, y, classes[int(label)], color=color, size="small", ha="center", parse_math=False)


def _charts(count: int, inches: float, height: float = 1.0) -> tuple[Figure, list[Axes]]:
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    figure = Figure((inches * columns, inches * height * rows + 0.4), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _save(figure: Figure, path: Path) -> None:
    with atomic_path(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # Names in other scripts.
        figure.savefig(partial, format="png", dpi=100)
