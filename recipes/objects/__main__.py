"""`make object-weights`: trains the shipped sparse-view weights. It needs no Nerfstudio, and it resumes."""

import json
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import torch
import typer

from nerfdets_ns.data.object_batches import ObjectBatch
from nerfdets_ns.data.workers import in_workers, usable_cores
from nerfdets_ns.fit import Fitter
from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.weights import read_checkpoint
from nerfdets_ns.jobs.common import prepared, with_progress
from nerfdets_ns.messages import explained_errors
from nerfdets_ns.ops.memory import keep_freed_memory
from nerfdets_ns.sparse.fast.config import FAST, LightFieldConfig
from nerfdets_ns.sparse.fast.network import LightField
from nerfdets_ns.sparse.storage import load_network, save_network
from recipes.objects.assortment import Assortment
from recipes.objects.models import load_models, pack_models
from recipes.objects.pool import Pool, Renderer

OBJECTS_PER_STEP, NEW_PER_STEP, POOL_SIZE = 4, 0.5, 1024
STEPS_PER_SAVE = 100
WEIGHTS = "sparse-pixelnerf-fast.safetensors"


class Stage(NamedTuple):
    network: LightFieldConfig
    steps: int
    learning_rate: float
    input_views: tuple[int, ...]
    """The steps take these in turn."""


STAGES = (
    Stage(LightFieldConfig(), 7000, 2.5e-3, (1, 2, 3, 1, 2, 3, 1, 2, 3, 5)),
    Stage(FAST.network, 5000, 1.2e-3, (1, 3, 2, 3, 3, 1, 3, 2, 3, 5)),
)


def main(work: Path, furniture: Path = Path("/usr/share/sweethome3d/furniture"), scans: Path = Path("ycb")) -> None:
    """Writes WORK/stage-2/sparse-pixelnerf-fast.safetensors. SCANS is a folder of the YCB scans as y-up meshes."""
    models = work / "models.npz.xz"
    if not models.exists():
        pack_models(furniture, scans, models)
    keep_freed_memory()
    torch.backends.cudnn.benchmark = True
    assortment = Assortment(load_models(models))
    for index, stage in enumerate(STAGES):
        torch.manual_seed(index)
        network = LightField(stage.network)
        if index:  # The parts that this stage adds start afresh.
            network.load_state_dict(load_network(work / f"stage-{index}" / WEIGHTS).state_dict(), strict=False)
        train(prepared(network, None, "auto"), stage, Renderer(assortment, seed=index), work / f"stage-{index + 1}")


def train(network: LightField, stage: Stage, render: Renderer, folder: Path) -> None:
    recipe, steps = replace(FAST.recipe, learning_rate=stage.learning_rate, side_by_side=True), stage.steps
    fitter, start, checkpoint = Fitter(network, recipe, steps), 0, folder / "checkpoint.pt"
    folder.mkdir(exist_ok=True)
    if checkpoint.exists():
        saved = read_checkpoint(checkpoint)
        network.load_state_dict(saved["network"])
        fitter.resume(saved["moments"])
        start = saved["step"]

    # Step s sees the objects up to a number that s fixes, so a resumed run renders the same pool again.
    def made_before(step: int) -> int:
        return POOL_SIZE // 8 + int(step * NEW_PER_STEP)

    pool = Pool(POOL_SIZE, render(0), str(network.device))
    pool.count = max(0, made_before(start) - POOL_SIZE)
    fresh = in_workers(render, range(pool.count, made_before(steps)), max(1, usable_cores() - 2))

    passes = 2 if network.device.type == "cpu" else 1
    for step in with_progress(range(start, steps), f"Training {folder.name}", steps - start):
        for rendered in islice(fresh, made_before(step) - pool.count):
            pool.add(rendered)
        views = stage.input_views[step % len(stage.input_views)]
        losses = fitter.step(step, _split(pool.batch(step, steps, OBJECTS_PER_STEP, views, FAST.sampling.rays), passes))
        with (folder / "losses.jsonl").open("a") as log:
            print(json.dumps({"step": step, **losses}), file=log)
        if (step + 1) % STEPS_PER_SAVE == 0 or step + 1 == steps:
            save_network(network, folder / WEIGHTS, torch.float16)
            with atomic_path(checkpoint) as partial:
                torch.save({"step": step + 1, "network": network.state_dict(), "moments": fitter.moments()}, partial)


def _split(batch: ObjectBatch, passes: int) -> list[ObjectBatch]:
    """A CPU is faster with a core for each part."""
    return [replace(batch, inputs=batch.inputs[n::passes], targets=batch.targets[n::passes]) for n in range(passes)]


if __name__ == "__main__":
    with explained_errors():
        typer.run(main)
