"""NeRF-DetS's ablations at a reduced size, on the furnished-rooms benchmark."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from nerfdets_ns.data.cache import FrameCache
from nerfdets_ns.data.frames import ImageSize
from nerfdets_ns.data.selection import room_views
from nerfdets_ns.dataset import RoomEntry
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.jobs.common import prepared, with_progress
from nerfdets_ns.jobs.synth import synth_rooms
from nerfdets_ns.metrics.boxes import score_boxes
from nerfdets_ns.ops.dinov2 import patch_features
from nerfdets_ns.ops.precision import is_fast_at_bfloat16
from nerfdets_ns.scene import Room, Views
from nerfdets_ns.synthetic.furnished.benchmark import FURNISHED_ROOMS, PartName
from recipes.papers.diagnosis import write_diagnosis
from recipes.papers.rows import NERFDET, NERFDETS, ROOM_SCORES, D, Row, S, room_rows, with_second_seeds
from recipes.papers.runs import QUIET, Run, require_same_data, train_side_by_side
from recipes.papers.tables import Line, comparison

IMAGES, MAX_FRAMES, GRID_SIDE = ImageSize(224, 168), 100, 24
REDUCED = f"""
    {D}.backbone dinov2 {D}.images.long-side {IMAGES.long_side} {D}.images.short-side {IMAGES.short_side}
    {D}.images.released False {D}.views 40 {D}.width 32 {D}.head-width 32 {D}.fusion-heads 4 {D}.distance-width 8
    {D}.grid {GRID_SIDE} {GRID_SIDE} 16 {D}.grid-extent 5.6 5.6 2.8 {D}.grid-center 0 0 1.3
    {D}.field.feature-width 8 {D}.field.width 32 {D}.field.layers 2 {D}.field.position-octaves 4
    {D}.field.direction-octaves 1 {D}.field.samples 32 {D}.field.far 6
    {S}.source-views 16 {S}.target-views 2 {S}.rays 128 {S}.ray-border 4 {S}.grid-jitter 0.15 {S}.flip-features True
    --recipe.learning-rate 3e-3 --recipe.weight-decay 0.01 --recipe.max-gradient-norm 10 --recipe.decay cosine
    --recipe.warmup 0.03 --recipe.offset-rate-factor 0.1
"""
# Its cells are as large as the reduced grid's.
REDUCED_FAST = f"""
    --pipeline.model.pretrained False {D}.cell 0.24 {D}.volume-width 16 {D}.image-width 64 {D}.head-width 96
    {D}.sweeps 0.5 {D}.neighbors 4 {S}.source-views 10 --recipe.learning-rate 5e-3
"""


def room_ablations(
    work: Path, assets: Path, steps: int, fast_steps: int, rooms: int, part: PartName, scored_rooms: int
) -> str:
    require_same_data(work, f"{rooms} rooms from {assets.resolve()}")
    size = {"width": IMAGES.long_side, "height": IMAGES.short_side, "assets": assets}
    synth_rooms(work / "train", count=rooms, benchmark="train", **size)
    synth_rooms(work / part, count=min(scored_rooms, FURNISHED_ROOMS[part].count), benchmark=part, **size)
    _cache_features(work / "train", work / "cache")
    runs = [_run(row, work, REDUCED, steps) for row in with_second_seeds(room_rows(GRID_SIDE), NERFDET, NERFDETS)]
    runs.append(_run(Row("nerfdets-fast", "nerfdets-fast"), work, REDUCED_FAST, fast_steps))
    train_side_by_side(runs)

    dataset = open_scenes(work / part)
    entries = dataset.entries[:scored_rooms]
    scored = f"{part}-{len(entries)}"
    if unscored := [run for run in runs if run.stored(scored) is None]:
        _score(unscored, entries, dataset.classes, scored)
    (full,) = (run.folder for run in runs if run.row == NERFDETS)
    write_diagnosis(full, entries, work / "diagnosis.png")
    lines = (
        Line(run.row.name, run.stored(scored) or {}, run.row.published, f"{run.cpu_seconds / 60:.1f}") for run in runs
    )
    return comparison(lines, ROOM_SCORES, "CPU minutes")


def _run(row: Row, work: Path, sizes: str, steps: int) -> Run:
    data = ["--data", str(work / "train"), "--pipeline.datamanager.cache-dir", str(work / "cache")]
    budget = f"--max-num-iterations {steps} {S}.rooms-per-step 1 {S}.max-frames {MAX_FRAMES}"
    flags = f"{sizes} {row.flags} {budget} {QUIET} --pipeline.datamanager.workers 0 any-data --train-split all"
    return Run(row, work / "runs", [*data, *flags.split()])


def _cache_features(data: Path, folder: Path) -> None:
    """All runs share them, so none is charged for them."""
    cache = FrameCache(folder, IMAGES, MAX_FRAMES, ".jpg", best_frames=True)
    entries = cache.without_features(open_scenes(data).entries)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    for entry in with_progress(entries, "Caching features", len(entries)) if entries else ():
        cache.room(entry).store_features(device, bfloat16=is_fast_at_bfloat16(device))


@torch.no_grad()
def _score(runs: Sequence[Run], entries: Sequence[RoomEntry], classes: Sequence[str], name: str) -> None:
    """Detectors that choose the same views share their features, which cost more than all the rest."""
    detectors = [prepared(load_detector(run.folder), None, "auto") for run in runs]
    choices = [(one.config.views, not isinstance(one, Detector)) for one in detectors]
    results = [[] for _ in runs]
    for entry in with_progress(entries, "Scoring", len(entries)):
        room = entry.open()
        assert room.boxes is not None
        truth = room.boxes.relabelled(room.classes, classes)
        views = {choice: _with_features(room, *choice, detectors[0].device) for choice in set(choices)}
        for detector, choice, own in zip(detectors, choices, results, strict=True):
            found = detector.detect(detector.encode(views[choice]))  # pyright: ignore[reportArgumentType]
            own.append((found.relabelled(detector.classes, classes), truth))
    for run, own in zip(runs, results, strict=True):
        run.store(name, score_boxes(own, classes))


def _with_features(room: Room, count: int, best: bool, device: torch.device) -> Views:
    views = room_views(room, count, IMAGES, best=best)[1].to(device)
    return replace(views, features=patch_features(views.images, bfloat16=is_fast_at_bfloat16(device)))
