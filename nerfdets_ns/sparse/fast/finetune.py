"""Test-time fine-tuning of the light field.

It copies the inputs' colours, so it renders them well before any fitting, and they alone teach it little. But its guess
at what they hide changes when the object is turned or mirrored, and the mean of those guesses is better than any one.
So the field is fitted to the inputs, and from everywhere else to that mean.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.data.object_batches import ObjectBatch, ObjectTargets, around_object, draw_object_rays
from nerfdets_ns.fit import Recipe, fit
from nerfdets_ns.geometry.cameras import Rays, rays_through
from nerfdets_ns.geometry.similarity import similarity
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.config import FineTuning
from nerfdets_ns.sparse.fast.encoder import Features
from nerfdets_ns.sparse.fast.grid_field import EMPTY_LOGIT
from nerfdets_ns.sparse.fast.network import SHADED_SHARE, Encoded, LightField
from nerfdets_ns.sparse.images import surrounding_cameras
from nerfdets_ns.sparse.interface import Rendering

QUARTER_TURN = torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
MIRROR = torch.diag(torch.tensor([-1.0, 1, 1]))
INPUT_RAY_SHARE = 1 / 8
GUESSES_PER_RAY = 2
VOLUME_GAIN, LOGIT_GAIN = 100.0, 300.0
"""The corrections learn so many times faster than the weights."""


@dataclass(frozen=True)
class Guess:
    """The object, encoded in a world that is turned or mirrored."""

    new_from_old: Float[Tensor, "3 3"]
    encoded: Encoded

    def trace(self, network: LightField, rays: Rays) -> Rendering:
        return network.trace(
            Rays(rays.origins @ self.new_from_old.T, rays.directions @ self.new_from_old.T), self.encoded
        )


class TunedField(LightField):
    """A copy with corrections to one object's volume and grid. It serves that object's inputs alone."""

    def __init__(self, network: LightField, inputs: Views, mode: str) -> None:
        vars(self).update(vars(copy.deepcopy(network)))
        self.encoder.requires_grad_(mode != "frozen-encoder")
        self.shader.requires_grad_(mode != "frozen-renderer")
        features = network.features([inputs])
        self.frozen = features if mode == "frozen-encoder" else None
        self.volume = nn.Parameter(torch.zeros_like(features.volume))
        self.logits = nn.Parameter(torch.zeros_like(features.grid.logits))

    def features(self, inputs: Sequence[Views]) -> Features:
        features = self.frozen or super().features(inputs)
        logits = features.grid.logits
        grid = replace(features.grid, logits=logits + LOGIT_GAIN * self.logits * (logits > EMPTY_LOGIT))
        return replace(features, volume=features.volume + VOLUME_GAIN * self.volume, grid=grid)


@torch.no_grad()
def tuned_light_field(
    network: LightField, inputs: Views, settings: FineTuning, watch: Callable[[Iterator], Iterable] = iter
) -> LightField:
    """`network` itself stays as it is. `watch` can wrap the steps in a progress bar."""
    if settings.steps == 0:
        return network
    random, device = np.random.default_rng(0), network.device
    guesses = [_guess(network, inputs, turns, mirrored) for turns in range(4) for mirrored in (False, True)]
    tuned = TunedField(network, inputs.to(device), settings.mode)
    count = round(settings.rays / SHADED_SHARE)
    around, eligible = surrounding_cameras(512, 1), around_object(inputs)

    @torch.no_grad()
    def batch(step: int) -> list[ObjectBatch]:
        seen = draw_object_rays(inputs, eligible, int(INPUT_RAY_SHARE * count), random).to(device)
        views, pixels = (
            random.integers(len(around), size=count - len(seen.rays)),
            random.random((count - len(seen.rays), 2)),
        )
        rays = (
            rays_through(torch.from_numpy(pixels).float(), torch.from_numpy(views), around).normalized()[0].to(device)
        )
        asked = [guesses[index].trace(network, rays) for index in random.permutation(len(guesses))[:GUESSES_PER_RAY]]
        color, _, alpha = (torch.stack(parts).mean(0) for parts in zip(*asked, strict=True))
        both = ObjectTargets(
            Rays(torch.cat([seen.rays.origins, rays.origins]), torch.cat([seen.rays.directions, rays.directions])),
            torch.cat([seen.color, color]),
            torch.cat([seen.alpha, alpha]),
            alpha.new_zeros(count),
            alpha.new_zeros(count, dtype=torch.bool),
        )
        return [ObjectBatch([inputs], [both], seed=step)]

    with torch.enable_grad():
        for _ in watch(
            fit(tuned, Recipe(settings.learning_rate, weight_decay=0, decay="linear"), settings.steps, batch)
        ):
            pass
    return tuned.requires_grad_(False)


def _guess(network: LightField, inputs: Views, turns: int, mirrored: bool) -> Guess:
    turn, views = QUARTER_TURN.matrix_power(turns), inputs.mirrored() if mirrored else inputs
    encoded = network.encode(replace(views, cameras=views.cameras.moved(similarity(turn).float())))
    return Guess((turn @ MIRROR if mirrored else turn).to(network.device), encoded)
