"""NeRF-DetS's ablations at a reduced size, on the furnished-rooms benchmark."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from nerfdets_ns.data.cache import FrameCache
from nerfdets_ns.data.frames import ImageSize, load_views
from nerfdets_ns.data.selection import room_views
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.jobs.common import prepared, with_progress
from nerfdets_ns.jobs.synth import synth_rooms
from nerfdets_ns.metrics.boxes import score_boxes
from nerfdets_ns.ops.dinov2 import patch_features
from nerfdets_ns.ops.precision import is_fast_at_bfloat16
from nerfdets_ns.synthetic.furnished.benchmark import PartName
from recipes.papers.diagnosis import write_diagnosis
from recipes.papers.rows import NERFDET, NERFDETS, ROOM_ROWS, ROOM_SCORES, D, Row, S, with_second_seeds
from recipes.papers.runs import QUIET, Run, train_side_by_side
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
    --recipe.warmup 0.03
"""
FAST = Row(
    "nerfdets-fast",
    "nerfdets-fast",
    f"--pipeline.model.pretrained False --recipe.learning-rate 5e-3 {S}.source-views 12",
)


def room_ablations(
    work: Path, assets: Path | None, steps: int, fast_steps: int, rooms: int, part: PartName, scored_rooms: int | None
) -> str:
    size = {"width": IMAGES.long_side, "height": IMAGES.short_side, "assets": assets}
    synth_rooms(work / "train", count=rooms, benchmark="train", **size)
    synth_rooms(work / part, count=scored_rooms, benchmark=part, **size)
    _cache_features(work / "train", work / "cache")
    runs = [_run(row, work, REDUCED, steps) for row in with_second_seeds(ROOM_ROWS, NERFDET, NERFDETS)]
    runs.append(_run(FAST, work, "", fast_steps))
    train_side_by_side(runs)
    scored = f"{part}-{len(open_scenes(work / part).entries)}"
    _score([run for run in runs if run.stored(scored) is None], work / part, scored)
    (full,) = (run.folder for run in runs if run.row == NERFDETS)
    write_diagnosis(full, work / part, work / "diagnosis.png")
    lines = (
        Line(run.row.name, run.stored(scored) or {}, run.row.published, f"{run.cpu_seconds / 60:.1f}") for run in runs
    )
    return comparison(lines, ROOM_SCORES, "CPU minutes")


def _run(row: Row, work: Path, sizes: str, steps: int) -> Run:
    data = ["--data", str(work / "train"), "--pipeline.datamanager.cache-dir", str(work / "cache")]
    budget = f"--max-num-iterations {steps} {S}.rooms-per-step 1 {S}.max-frames {MAX_FRAMES}"
    own = row.flags.format(side=GRID_SIDE)
    flags = f"{sizes} {own} {budget} {QUIET} --pipeline.datamanager.workers 0 any-data --train-split all"
    return Run(row, work / "runs", [*data, *flags.split()])


def _cache_features(data: Path, folder: Path) -> None:
    """All runs share them, so none is charged for them."""
    cache = FrameCache(folder, IMAGES, MAX_FRAMES, ".jpg", best_frames=True)
    entries = cache.without_features(open_scenes(data).entries)
    for entry in with_progress(entries, "Caching features", len(entries)) if entries else ():
        cache.room(entry).store_features(torch.device("cuda" if torch.cuda.is_available() else "cpu"))


@torch.no_grad()
def _score(runs: Sequence[Run], data: Path, name: str) -> None:
    """The detectors share each room's features, which cost more than all the rest."""
    detectors = [prepared(load_detector(run.folder), None, "auto") for run in runs]
    dataset, results = open_scenes(data), [[] for _ in runs]
    for entry in with_progress(dataset.entries, "Scoring", len(dataset.entries)) if runs else ():
        room, device = entry.open(), detectors[0].device
        assert room.boxes is not None
        images = load_views(room, range(len(room.cameras)), IMAGES).images.to(device)
        features = patch_features(images, bfloat16=is_fast_at_bfloat16(device))
        for detector, own in zip(detectors, results, strict=True):
            frames, views = room_views(room, detector.config.views, IMAGES, best=not isinstance(detector, Detector))
            found = detector.detect(detector.encode(replace(views, features=features[frames])))  # pyright: ignore[reportArgumentType]
            own.append(
                (
                    found.relabelled(detector.classes, dataset.classes),
                    room.boxes.relabelled(room.classes, dataset.classes),
                )
            )
    for run, own in zip(runs, results, strict=True):
        run.store(name, score_boxes(own, dataset.classes))
