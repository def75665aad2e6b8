"""The challenge report's ablations at a reduced size, on real scans."""

import shutil
from dataclasses import replace
from pathlib import Path

from nerfdets_ns.data.objects import true_surface
from nerfdets_ns.formats.layouts import open_objects
from nerfdets_ns.jobs.common import prepared, with_progress
from nerfdets_ns.jobs.synth import synth_objects
from nerfdets_ns.messages import DataError
from nerfdets_ns.metrics.surfaces import pool_objects
from nerfdets_ns.sparse.config import TINY, FineTuning
from nerfdets_ns.sparse.reconstruction import reconstruct_object
from nerfdets_ns.sparse.storage import load_network
from nerfdets_ns.synthetic.assets import find_assets
from recipes.objects.models import SCORED_SCANS
from recipes.papers.rows import FINE_TUNING, OBJECT_ROWS, OBJECT_SCORES, PIXELNERF, WINNER, N, Row, S, with_second_seeds
from recipes.papers.runs import QUIET, Run, Scores, require_same_data, train_side_by_side
from recipes.papers.tables import Line, comparison

SIDE, VIEWS = TINY.network.image_side, 12
REDUCED = f"""
    {S}.rays 128 {N}.coarse-samples 24 {N}.importance-samples 4 {N}.depth-samples 4 --pipeline.pretune-epochs 10
"""


def object_ablations(work: Path, scans: Path, steps: int, fine_tune: int, objects: int) -> str:
    """Training sees variations of the other scans, and `SCORED_SCANS` are scored as they are."""
    meshes = find_assets(scans)
    if len({mesh.stem in SCORED_SCANS for mesh in meshes}) < 2:
        raise DataError(f"{scans} needs <category>/<mesh> files of {', '.join(SCORED_SCANS)}, and of others to learn.")
    require_same_data(work, f"{objects} objects from {scans.resolve()}")
    for mesh in meshes:
        side = "scored" if mesh.stem in SCORED_SCANS else "train"
        (folder := work / "scans" / side / mesh.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(mesh, folder / mesh.name)
    for side, count in (("train", objects), ("scored", None)):
        synth_objects(work / side, count=count, assets=work / "scans" / side, views=VIEWS, size=SIDE)

    runs = [_run(row, work, steps) for row in with_second_seeds(OBJECT_ROWS, PIXELNERF, WINNER)]
    train_side_by_side(runs)
    lines = [Line(run.row.name, _scores(run, work / "scored", FineTuning()), run.row.published) for run in runs]
    (full,) = (run for run in runs if run.row.name == WINNER.name)
    for mode, published in FINE_TUNING.items():
        lines.append(
            Line(f"fine-tuned: {mode}", _scores(full, work / "scored", FineTuning(fine_tune, mode)), published)
        )
    return comparison(lines, OBJECT_SCORES)


def _run(row: Row, work: Path, steps: int) -> Run:
    budget = f"{REDUCED} --max-num-iterations {steps}"
    flags = f"{budget} {row.flags} {QUIET} --pipeline.datamanager.workers 0 any-data --train-split all"
    return Run(
        replace(row, method="sparse-pixelnerf-tiny"), work / "runs", ["--data", str(work / "train"), *flags.split()]
    )


def _scores(run: Run, data: Path, tuning: FineTuning) -> Scores:
    name = f"scores-{tuning.mode}-{tuning.steps}" if tuning.steps else "scores"
    if stored := run.stored(name):
        return stored
    network, entries, rows = prepared(load_network(run.folder), None, "auto"), open_objects(data).entries, []
    for entry in with_progress(entries, f"Scoring {run.row.name}", len(entries)):
        surface = true_surface(obj := entry.open())
        for views in (1, 2, 3):
            result = reconstruct_object(network, obj, views, tuning)
            rows.append((views, result.score(*result.against_targets(SIDE), surface)))
    return run.store(name, pool_objects(rows))
