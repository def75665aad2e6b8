"""Test-time fine-tuning: a fresh copy of the network, fitted to one object's input views and nothing else."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from nerfdets_ns.data.object_batches import ObjectBatch, draw_object_rays
from nerfdets_ns.fit import fit
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.config import ADAM, FineTuning
from nerfdets_ns.sparse.hull import Hull
from nerfdets_ns.sparse.network import PixelNeRF


def fine_tuned(
    network: PixelNeRF, inputs: Views, settings: FineTuning, watch: Callable[[Iterator], Iterable] = iter
) -> PixelNeRF:
    """`network` itself stays as it is. `watch` can wrap the steps in a progress bar."""
    if settings.steps == 0:
        return network
    tuned = copy.deepcopy(network).eval()
    tuned.requires_grad_(settings.mode != "frozen-renderer").backbone.requires_grad_(settings.mode != "frozen-encoder")
    photos, random = replace(inputs, cameras=tuned.as_trained(inputs.cameras), depth=None), np.random.default_rng(0)
    # With skipping on, a ray that misses the hull has no gradient.
    eligible = Hull.of(inputs).silhouettes | (not tuned.config.skip_empty)

    def batch(step: int) -> list[ObjectBatch]:
        return [ObjectBatch([inputs], [draw_object_rays(photos, eligible, settings.rays, random)], seed=step)]

    with torch.enable_grad():
        recipe = replace(ADAM, learning_rate=settings.learning_rate)
        for _ in watch(fit(_Tuning(tuned, inputs, settings.mode == "frozen-encoder"), recipe, settings.steps, batch)):
            pass
    return tuned


class _Tuning(nn.Module):
    def __init__(self, network: PixelNeRF, inputs: Views, frozen_encoder: bool) -> None:
        super().__init__()
        self.network = network
        self.encoded = network.encode(inputs, fold=False) if frozen_encoder else None

    def train(self, mode: bool = True) -> "_Tuning":
        """BatchNorm keeps its statistics, which three images would spoil."""
        return self

    def forward(self, batch: ObjectBatch) -> dict[str, Tensor]:
        return (
            self.network(batch)
            if self.encoded is None
            else self.network.losses([self.encoded], batch.targets, batch.seed)
        )
