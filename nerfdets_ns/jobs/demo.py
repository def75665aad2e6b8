"""`nerfdets demo`: trains a small detector on rendered rooms, and shows it rooms that it has not seen."""

import logging
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from nerfdets_ns.data.batches import RoomBatches
from nerfdets_ns.data.cache import FrameCache
from nerfdets_ns.dataset import RoomEntry
from nerfdets_ns.detection.config import NERFDETS_TINY
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.storage import load_detector, save_detector
from nerfdets_ns.fit import fit
from nerfdets_ns.jobs.common import prepared, with_progress
from nerfdets_ns.jobs.detect import display_room, require_no_labels_in, write_results
from nerfdets_ns.jobs.view import view_rooms
from nerfdets_ns.metrics.boxes import score_boxes
from nerfdets_ns.synthetic.rooms import CLASSES, make_room, room_id

log = logging.getLogger(__name__)
TRAINING_SEED, UNSEEN_SEED = 0, 1
UNSEEN_ROOMS = 5
SHOWN_SCORE = 0.1  # Scores are still low after so little training.


def demo(out: Path | str = "outputs/demo", *, steps: int = 500, viewer: bool = True) -> dict[str, float]:
    """Returns the scores on the unseen rooms. The weights are kept in `out`, so only the first run trains."""
    unseen = _rendered_rooms(UNSEEN_SEED, UNSEEN_ROOMS)
    for entry in unseen:
        require_no_labels_in(Path(out) / entry.id, entry)
    weights = Path(out) / f"nerfdets-tiny-{steps}-steps.safetensors"
    if weights.exists():
        log.info("Using the weights of an earlier demo, %s.", weights)
    else:
        save_detector(_train(steps), weights)
    detector, results = load_detector(weights), []
    for entry in with_progress(unseen, "Detecting in unseen rooms", len(unseen)):
        room = entry.open()
        display = display_room(detector, room)
        write_results(Path(out) / room.id, room, display, SHOWN_SCORE)
        results.append((display.boxes, display.truth))
    scores = score_boxes(results, CLASSES)
    log.info("mAP@.25 on these rooms is %.2f. Their boxes and pictures are in %s.", scores["mAP_0.25"], out)
    if viewer:
        view_rooms(unseen, partial(display_room, detector), Path(out), min_score=SHOWN_SCORE)
    return scores


def _train(steps: int) -> Detector:
    method, size = NERFDETS_TINY, NERFDETS_TINY.detector.images
    torch.manual_seed(0)
    detector = prepared(Detector(method.detector, CLASSES, oriented=True), None, "auto")
    detector.backbone.load_imagenet_weights()
    rooms = _rendered_rooms(TRAINING_SEED, steps // 4 + 1, frames=24, width=size.long_side, height=size.short_side)
    with TemporaryDirectory() as folder:
        cache = FrameCache(Path(folder), size, method.sampling.max_frames, ".jpg")
        for room in with_progress(rooms, "Rendering rooms", len(rooms)):
            cache.room(room)
        batches = RoomBatches(rooms, cache, CLASSES, method.sampling, seed=0)
        list(with_progress(fit(detector, method.recipe, steps, batches.__getitem__), "Training nerfdets-tiny", steps))
    return detector


def _rendered_rooms(seed: int, count: int, **options: int) -> list[RoomEntry]:
    return [
        RoomEntry(room_id(seed, index), None, True, (), partial(make_room, seed, index, **options))
        for index in range(count)
    ]
