"""`nerfdets score`: compares what `detect` or `reconstruct` wrote with the truth."""

import logging
from pathlib import Path

from nerfdets_ns.dataset import SplitChoice
from nerfdets_ns.formats.boxes import BOXES_FILE, read_boxes
from nerfdets_ns.formats.layouts import holds_objects, open_scenes
from nerfdets_ns.formats.reading import such_as
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.jobs.common import choose_scenes
from nerfdets_ns.jobs.score_objects import score_objects
from nerfdets_ns.messages import DataError
from nerfdets_ns.metrics.boxes import score_boxes

log = logging.getLogger(__name__)
NamedBoxes = tuple[Boxes, tuple[str, ...]]


def score(data: Path | str, results: Path | str, *, split: SplitChoice | None = None) -> dict[str, float]:
    """mAP and mAR as fractions, per class too. `data` is a data set, or a folder of `<scene id>/boxes.json`.

    Classes match by name, in any letter case. Every labelled scene of the split needs its result.
    For objects, the scores are those of `score_objects`.
    """
    if holds_objects(Path(data)):
        return score_objects(Path(data), Path(results), split)
    truth = _read_truth(Path(data), split)
    files = {room_id: Path(results) / room_id / BOXES_FILE for room_id in truth}
    if missing := [room_id for room_id, file in files.items() if not file.is_file()]:
        raise DataError(
            f"{results} has no {BOXES_FILE} for {len(missing)} of the {len(files)} scenes: {such_as(missing)}. "
            "Run `nerfdets detect` on them, or score the split that it ran on with --split."
        )
    found = {room_id: read_boxes(file) for room_id, file in files.items()}
    spelling = {name.casefold(): name for _, names in truth.values() for name in names}
    if strangers := sorted({name for _, names in found.values() for name in names if name.casefold() not in spelling}):
        log.warning("Classes that the data does not have are left out: %s.", such_as(strangers))

    def indexed(boxes: Boxes, names: tuple[str, ...]) -> Boxes:
        return boxes.relabelled([name.casefold() for name in names], list(spelling))

    scores = score_boxes([(indexed(*found[room]), indexed(*truth[room])) for room in truth], list(spelling.values()))
    if not scores:
        raise DataError(f"{data} has no true boxes in these scenes. Choose a labelled split with --split.")
    return scores


def _read_truth(data: Path, split: SplitChoice | None) -> dict[str, NamedBoxes]:
    try:
        dataset = open_scenes(data)
    except DataError:
        if not (files := sorted(data.glob(f"*/{BOXES_FILE}"))):
            raise
        if split not in (None, "all"):
            raise DataError(f"{data} holds only boxes, which have no splits. Leave out --split.") from None
        log.info("Using all %d scenes (split: all).", len(files))
        return {file.parent.name: read_boxes(file) for file in files}
    entries = choose_scenes(dataset, split)
    if unlabelled := [entry.id for entry in entries if not entry.labelled]:
        log.warning("%d scenes have no labels and are left out: %s.", len(unlabelled), such_as(unlabelled))
    truth = {}
    for room in (entry.open() for entry in entries if entry.labelled):
        if room.stored_boxes is None:
            raise DataError(f"{room.id}: its true boxes cannot be read. {' '.join(room.problems)}")
        truth[room.id] = room.stored_boxes, room.classes
    return truth
