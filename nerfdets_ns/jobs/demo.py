"""`nerfdets demo`: renders a room, and finds its furniture with the shipped weights."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from nerfdets_ns.data.batches import RoomBatches
from nerfdets_ns.data.cache import FrameCache
from nerfdets_ns.data.workers import usable_cores
from nerfdets_ns.dataset import RoomEntry
from nerfdets_ns.detection.config import NERFDETS_TINY
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.storage import load_detector, save_detector
from nerfdets_ns.detection.viewing import Viewing
from nerfdets_ns.fit import fit
from nerfdets_ns.formats.arrays import ArrayFrames
from nerfdets_ns.jobs.common import prepared, with_progress
from nerfdets_ns.jobs.detect import display_room, require_no_labels_in, write_results
from nerfdets_ns.jobs.view import view_rooms
from nerfdets_ns.metrics.boxes import score_boxes
from nerfdets_ns.scene import Room
from nerfdets_ns.synthetic.furnished.library import Library
from nerfdets_ns.synthetic.furnished.rooms import make_furnished_room
from nerfdets_ns.synthetic.groups import CLASSES
from nerfdets_ns.synthetic.rooms import make_room, room_id

log = logging.getLogger(__name__)
TRAINING_SEED, UNSEEN_SEED = 0, 1
UNSEEN_ROOMS = 5
EARLY_SCORE = 0.1  # Scores are still low after so little training.
FURNISHED_SEED, FURNISHED_INDEX, FURNISHED_FRAMES = 7, 11, 48


def demo(out: Path | str = "outputs/demo", *, steps: int | None = None, viewer: bool = True) -> dict[str, float]:
    """Returns the scores on rooms that the weights have not seen.

    With `steps`, it trains `nerfdets-tiny` on plain rooms in place of using the shipped weights, and keeps it in `out`.
    """
    entries = [_furnished_room()] if steps is None else _rendered_rooms(UNSEEN_SEED, UNSEEN_ROOMS)
    for entry in entries:
        require_no_labels_in(Path(out) / entry.id, entry)
    weights = None if steps is None else Path(out) / f"nerfdets-tiny-{steps}-steps.safetensors"
    if weights and weights.exists():
        log.info("Using the weights of an earlier demo, %s.", weights)
    elif weights and steps:
        save_detector(_train(steps), weights)
    detector, displays = prepared(load_detector(weights), None, "auto"), {}
    shown = detector.confident_score if steps is None else EARLY_SCORE
    for entry in with_progress(entries, "Rendering and detecting", len(entries)):
        room = entry.open()
        displays[room.id] = replace(display_room(detector, Viewing(room)), confident_score=shown)
        write_results(Path(out) / room.id, room, displays[room.id])
    scores = score_boxes([(one.boxes, one.truth or one.boxes[:0]) for one in displays.values()], detector.classes)
    log.info("mAP@.25 is %.2f. The boxes and pictures are in %s.", scores["mAP_0.25"], out)
    if viewer:
        view_rooms(entries, lambda room: displays[room.id], Path(out), min_score=shown, detector=detector)
    return scores


def _furnished_room() -> RoomEntry:
    """All its furniture is generated, so it needs no library. The detector gets its photos and no depth."""

    @cache
    def filmed() -> Room:
        room = make_furnished_room(Library(None, {}, {}), FURNISHED_SEED, FURNISHED_INDEX, frames=FURNISHED_FRAMES)
        with ThreadPoolExecutor(usable_cores()) as pool:
            photos = list(pool.map(room.frames.color, range(FURNISHED_FRAMES)))
        return replace(room, frames=ArrayFrames(photos))

    return RoomEntry(room_id(FURNISHED_SEED, FURNISHED_INDEX), None, True, (), filmed)


def _train(steps: int) -> Detector:
    method, size = NERFDETS_TINY, NERFDETS_TINY.detector.images
    torch.manual_seed(0)
    detector = prepared(Detector(method.detector, CLASSES, oriented=True), None, "auto")
    assert detector.backbone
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
