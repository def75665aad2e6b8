"""`nerfdets demo object`: rebuilds a rendered shape from three photos."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from nerfdets_ns.data.object_batches import ObjectBatches
from nerfdets_ns.fit import fit
from nerfdets_ns.formats.layouts import open_objects
from nerfdets_ns.formats.object_renders import write_object
from nerfdets_ns.jobs.common import prepared, with_progress
from nerfdets_ns.jobs.reconstruct import reconstruct, view_objects
from nerfdets_ns.jobs.score import score
from nerfdets_ns.jobs.synth import synth_objects
from nerfdets_ns.sparse.config import TINY, FineTuning
from nerfdets_ns.sparse.network import PixelNeRF
from nerfdets_ns.sparse.storage import load_network, save_network
from nerfdets_ns.synthetic.objects import make_object

log = logging.getLogger(__name__)
TRAINING_SEED, UNSEEN_SEED = 0, 1
UNSEEN_SHAPE, PHOTO_SIDE = 4, 200
"""A can, whose print shows how sharp the result is."""


def demo_object(out: Path | str = "outputs/demo", *, steps: int | None = None, viewer: bool = True) -> dict[str, float]:
    """Returns the scores on a shape that the weights have not seen.

    With `steps`, it trains `sparse-pixelnerf-tiny` in place of using the shipped weights, and keeps it in `out`.
    """
    weights = None if steps is None else Path(out) / f"sparse-pixelnerf-tiny-{steps}-steps.safetensors"
    if weights and weights.exists():
        log.info("Using the weights of an earlier demo, %s.", weights)
    elif weights and steps:
        save_network(_train(steps), weights)
    obj = make_object(UNSEEN_SEED, UNSEEN_SHAPE, views=12, size=PHOTO_SIDE)
    write_object(photos := Path(out) / "object-photos" / obj.id, obj)
    reconstruct(photos, out, weights, split="all", turntable_frames=12)
    scores = score(photos, out, split="all")
    log.info("From 3 photos, PSNR is %.1f dB and the Chamfer distance %.3f.", scores["psnr"], scores["chamfer"])
    if viewer:
        view_objects(
            prepared(load_network(weights), None, "auto"), open_objects(photos).entries, Path(out), 3, FineTuning()
        )
    return scores


def _train(steps: int) -> PixelNeRF:
    torch.manual_seed(0)
    network, side = prepared(PixelNeRF(TINY.network), None, "auto"), TINY.network.image_side
    network.backbone.load_imagenet_weights()
    with TemporaryDirectory() as folder:
        synth_objects(Path(folder), count=steps // 4 + 1, seed=TRAINING_SEED, views=10, size=side)
        batches = ObjectBatches(open_objects(Path(folder)).entries, TINY.sampling, side, steps, seed=0)
        list(
            with_progress(
                fit(network, TINY.recipe, steps, batches.__getitem__), "Training sparse-pixelnerf-tiny", steps
            )
        )
    return network
