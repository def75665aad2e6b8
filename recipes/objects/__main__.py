"""`make object-weights`: trains the shipped sparse-view weights. It needs no Nerfstudio, and it resumes."""

import json
from dataclasses import replace
from itertools import islice
from pathlib import Path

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
from nerfdets_ns.sparse.fast.config import FAST
from nerfdets_ns.sparse.fast.network import LightField
from nerfdets_ns.sparse.storage import save_network
from recipes.objects.assortment import Assortment
from recipes.objects.models import load_models, pack_models
from recipes.objects.pool import Pool, Renderer

RECIPE = replace(FAST.recipe, learning_rate=2.5e-3, side_by_side=True)
STEPS_PER_SAVE = 100


def main(
    work: Path,
    furniture: Path = Path("/usr/share/sweethome3d/furniture"),
    scans: Path = Path("ycb"),
    steps: int = 7000,
    objects_per_step: int = 4,
    new_per_step: float = 0.5,
    pool_size: int = 1024,
) -> None:
    """Writes WORK/sparse-pixelnerf-fast.safetensors. SCANS is a folder of the YCB scans as y-up meshes."""
    models, checkpoint = work / "models.npz.xz", work / "checkpoint.pt"
    if not models.exists():
        pack_models(furniture, scans, models)
    keep_freed_memory()
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    network = prepared(LightField(FAST.network), None, "auto")
    fitter, start = Fitter(network, RECIPE, steps), 0
    if checkpoint.exists():
        saved = read_checkpoint(checkpoint)
        network.load_state_dict(saved["network"])
        fitter.resume(saved["moments"])
        start = saved["step"]

    # Step s sees the objects up to a number that s fixes, so a resumed run renders the same pool again.
    def made_before(step: int) -> int:
        return pool_size // 8 + int(step * new_per_step)

    render = Renderer(Assortment(load_models(models)), seed=0)
    pool = Pool(pool_size, render(0), str(network.device))
    pool.count = max(0, made_before(start) - pool_size)
    fresh = in_workers(render, range(pool.count, made_before(steps)), max(1, usable_cores() - 2))

    passes = 2 if network.device.type == "cpu" else 1
    for step in with_progress(range(start, steps), "Training", steps - start):
        for rendered in islice(fresh, made_before(step) - pool.count):
            pool.add(rendered)
        batch = pool.batch(step, steps, objects_per_step, FAST.sampling.rays)
        losses = fitter.step(step, _split(batch, passes))
        with (work / "losses.jsonl").open("a") as log:
            print(json.dumps({"step": step, **losses}), file=log)
        if (step + 1) % STEPS_PER_SAVE == 0 or step + 1 == steps:
            with atomic_path(checkpoint) as partial:
                torch.save({"step": step + 1, "network": network.state_dict(), "moments": fitter.moments()}, partial)
            save_network(network, work / "sparse-pixelnerf-fast.safetensors", torch.float16)


def _split(batch: ObjectBatch, passes: int) -> list[ObjectBatch]:
    """A CPU is faster with a core for each part."""
    return [replace(batch, inputs=batch.inputs[n::passes], targets=batch.targets[n::passes]) for n in range(passes)]


if __name__ == "__main__":
    with explained_errors():
        typer.run(main)
