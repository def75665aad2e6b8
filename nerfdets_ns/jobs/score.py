"""`nerfdets score`: compares what `detect` or `reconstruct` wrote with the truth."""

import logging
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from nerfdets_ns.dataset import SplitChoice
from nerfdets_ns.formats.aliases import guess_vocabulary, match_classes
from nerfdets_ns.formats.boxes import BOXES_FILE, distinct_classes, read_boxes, read_vocabulary
from nerfdets_ns.formats.layouts import holds_objects, open_scenes
from nerfdets_ns.formats.reading import such_as
from nerfdets_ns.formats.reconstructions import holds_reconstructions
from nerfdets_ns.geometry.boxes import Boxes, TiltedBoxes, class_key, shared_axis
from nerfdets_ns.geometry.similarity import levelling, similarity
from nerfdets_ns.jobs.common import choose_scenes
from nerfdets_ns.jobs.score_objects import score_objects
from nerfdets_ns.messages import DataError
from nerfdets_ns.metrics.boxes import class_curves, score_curves

log = logging.getLogger(__name__)
NamedBoxes = tuple[Boxes, tuple[str, ...]]


def score(
    data: Path | str, results: Path | str, *, split: SplitChoice | None = None, out: Path | str | None = None
) -> dict[str, float]:
    """mAP and mAR as fractions, per class too. `data` is a data set, or a folder of `<scene id>/boxes.json`.

    Classes match by name, in any letter case, or else by alias. Every labelled scene of the split needs its result.
    For objects, the scores are those of `score_objects`. `out` gets pictures: the worst scenes and, for boxes,
    precision against recall.
    """
    if holds_objects(Path(data)) or holds_reconstructions(Path(results)):
        return score_objects(Path(data), Path(results), split, Path(out) if out else None)
    truth, truth_is_complete = _read_truth(Path(data), split)
    files = {room_id: Path(results) / room_id / BOXES_FILE for room_id in truth}
    if missing := [room_id for room_id, file in files.items() if not file.is_file()]:
        raise DataError(
            f"{results} has no {BOXES_FILE} for {len(missing)} of the {len(files)} scenes: {such_as(missing)}. "
            "Run `nerfdets detect` on them, or score the split that it ran on with --split."
        )
    found = {room_id: read_boxes(file) for room_id, file in files.items()}
    true_names = _names_in(truth.values())
    scored_as = _match(_names_in(found.values()), files.values(), true_names, truth_is_complete)
    classes = list(dict.fromkeys(scored_as[class_key(name)] for name in true_names))

    def indexed(boxes: Boxes, names: tuple[str, ...]) -> Boxes:
        return boxes.relabelled([scored_as.get(class_key(name), "") for name in names], classes)

    rooms = {room: _comparable(indexed(*found[room]), indexed(*truth[room])) for room in truth}
    if not (curves := class_curves(rooms.values(), classes)):
        raise DataError(f"{data} has no true boxes in these scenes. Choose a labelled split with --split.")
    if out:
        from nerfdets_ns.viz import charts  # Matplotlib is slow to import.

        charts.write_curves(Path(out) / charts.CURVES_FILE, curves)
        charts.write_worst_rooms(Path(out) / charts.WORST_FILE, rooms, classes)
        log.info("Wrote %s and %s to %s.", charts.CURVES_FILE, charts.WORST_FILE, out)
    return score_curves(curves)


def _names_in(rooms: Iterable[NamedBoxes]) -> tuple[str, ...]:
    return distinct_classes(name for _, names in rooms for name in names)


def _match(
    found: Sequence[str], files: Iterable[Path], truth: Sequence[str], truth_is_complete: bool
) -> dict[str, str]:
    """As `match_classes`. It says which aliases it used, and which classes it left out."""
    listed = [name for file in files for name in read_vocabulary(file) or ()]
    vocabulary = distinct_classes([*found, *listed] if listed else guess_vocabulary(found, truth))
    scored_as = match_classes(vocabulary, truth, truth_is_complete=truth_is_complete)
    titles = {name: scored_as.get(class_key(name)) for name in distinct_classes([*found, *truth])}
    if aliases := [f"{name} as {to}" for name, to in titles.items() if to and class_key(name) != class_key(to)]:
        log.info("The results and the data name classes differently, so this scores %s.", ", ".join(aliases))
    if strangers := [name for name, to in titles.items() if to is None]:
        log.warning("Classes that the data does not have are left out: %s.", such_as(strangers))
    return scored_as


def _comparable(found: Boxes, truth: Boxes) -> tuple[Boxes, Boxes]:
    """Both upright, and of about the size that IoU's guards against rounding expect."""
    if not truth:
        return found.upright(), truth.upright()
    # A power of two changes no digit.
    change = similarity(torch.eye(3), scale=2.0 ** -round(math.log2(truth.size.median().clamp(1e-30, 1e30))))
    if isinstance(found, TiltedBoxes) or isinstance(truth, TiltedBoxes):
        x, y, z = shared_axis(truth, found).tolist()
        change = change @ levelling((x, y, z))
    return found.moved(change).upright(), truth.moved(change).upright()


def _read_truth(data: Path, split: SplitChoice | None) -> tuple[dict[str, NamedBoxes], bool]:
    """Each room's boxes, and whether their names are a data set's whole vocabulary and not just those in use."""
    try:
        dataset = open_scenes(data)
    except DataError:
        if not (files := sorted(data.glob(f"*/{BOXES_FILE}"))):
            raise
        if split not in (None, "all"):
            raise DataError(f"{data} holds only boxes, which have no splits. Leave out --split.") from None
        log.info("Using all %d scenes (split: all).", len(files))
        return {file.parent.name: read_boxes(file) for file in files}, False
    entries = choose_scenes(dataset, split)
    if unlabelled := [entry.id for entry in entries if not entry.labelled]:
        log.warning("%d scenes have no labels and are left out: %s.", len(unlabelled), such_as(unlabelled))
    truth = {}
    for room in (entry.open() for entry in entries if entry.labelled):
        if room.stored_boxes is None:
            raise DataError(f"{room.id}: its true boxes cannot be read. {' '.join(room.problems)}")
        truth[room.id] = room.stored_boxes, room.classes
    return truth, dataset.layout != "captures"
