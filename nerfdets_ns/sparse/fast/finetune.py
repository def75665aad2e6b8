"""Test-time fine-tuning of the light field.

It copies the inputs' colours, so fitting it to their pixels only makes it swell to fill their silhouettes. Two other
things help. Its surface can move to where the inputs agree. And its guess at what they hide changes when the object is
turned or mirrored, so it can learn the mean of those guesses, which is better than most of them.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from nerfdets_ns.fit import Recipe, fit
from nerfdets_ns.geometry.cameras import Rays, rays_through
from nerfdets_ns.geometry.similarity import similarity
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.config import FineTuning
from nerfdets_ns.sparse.fast.encoder import Features
from nerfdets_ns.sparse.fast.grid_field import EMPTY_LOGIT
from nerfdets_ns.sparse.fast.grids import doubled
from nerfdets_ns.sparse.fast.network import MIN_OPACITY, LightField
from nerfdets_ns.sparse.fast.stereo import disagreement
from nerfdets_ns.sparse.images import surrounding_cameras

QUARTER_TURN = torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
MIRROR = torch.diag(torch.tensor([-1.0, 1, 1]))
USES_PER_RAY, MAX_RAYS = 5, 2**16
OPACITY_WEIGHT, STEREO_WEIGHT = 0.1, 0.03
VOLUME_GAIN, LOGIT_GAIN = 100.0, 400.0
"""The corrections learn so many times faster than the weights."""


@dataclass(frozen=True)
class Lesson:
    """One step's rays, of unit length and on the network's device."""

    around: Rays
    guessed: Float[Tensor, "ray 4"]
    """Their colour and opacity."""
    of_inputs: Rays
    views: Int[Tensor, " input_ray"]

    def to(self, device: torch.device | str) -> "Lesson":
        return self


class TunedField(LightField):
    """A copy with smooth corrections to one object's volume and grid. It serves that object's inputs alone."""

    def __init__(self, network: LightField, inputs: Views, mode: str) -> None:
        vars(self).update(vars(copy.deepcopy(network)))
        self.encoder.requires_grad_(mode != "frozen-encoder")
        self.shader.requires_grad_(mode != "frozen-renderer")
        self.inputs, features = inputs, network.features([inputs])
        self.frozen = features if mode == "frozen-encoder" else None
        self.photos = features.photos.shrunk(self.config.encoder_side)
        self.volume = nn.Parameter(torch.zeros_like(features.volume[:, ::2, ::2, ::2]))
        self.logits = nn.Parameter(torch.zeros_like(features.grid.logits[:, ::2, ::2, ::2]))

    def features(self, inputs: Sequence[Views]) -> Features:
        features = self.frozen or super().features(inputs)
        logits = features.grid.logits
        grid = replace(features.grid, logits=logits + doubled(LOGIT_GAIN * self.logits) * (logits > EMPTY_LOGIT))
        return replace(features, volume=features.volume + doubled(VOLUME_GAIN * self.volume), grid=grid)

    def forward(self, lesson: Lesson) -> dict[str, Tensor]:  # pyright: ignore[reportIncompatibleMethodOverride]
        features, around, own = self.features([self.inputs]), lesson.around, lesson.of_inputs
        origins, directions = torch.cat([around.origins, own.origins]), torch.cat([around.directions, own.directions])
        march = features.grid.march(origins[None], directions[None], self.config.coarse_samples)
        shaded = self.shade(features, origins[None], directions[None], march)
        color, weights, distances = (part[0].split([len(around), len(own)]) for part in shaded)
        losses = {
            "color": F.mse_loss(color[0], lesson.guessed[:, :3]),
            "opacity": OPACITY_WEIGHT * F.mse_loss(weights[0].sum(-1), lesson.guessed[:, 3]),
        }
        if len(own):
            points = own.at(distances[1])
            losses["stereo"] = STEREO_WEIGHT * disagreement(features, self.photos, lesson.views, points, weights[1])
        return losses


@torch.no_grad()
def tuned_light_field(
    network: LightField, inputs: Views, settings: FineTuning, watch: Callable[[Iterator], Iterable] = iter
) -> LightField:
    """`network` itself stays as it is. `watch` can wrap the steps in a progress bar."""
    if settings.steps == 0:
        return network
    random, inputs = torch.Generator().manual_seed(0), inputs.to(network.device)
    count = max(settings.rays, min(MAX_RAYS, settings.steps * settings.rays // USES_PER_RAY))
    assert inputs.alpha is not None
    if not len(around := _rays_at_object(network, inputs, count, random)):
        return network
    guessed, solid = mean_guess(network, inputs, around), (inputs.alpha == 255).nonzero()
    compared = settings.rays // 2 if len(inputs) > 1 and len(solid) else 0

    def lesson(step: int) -> list[Lesson]:
        chosen = torch.randint(len(around), (settings.rays,), generator=random).to(network.device)
        pixels = solid[torch.randint(max(1, len(solid)), (compared,), generator=random)]
        own, _ = rays_through(pixels[:, [2, 1]] + 0.5, pixels[:, 0], inputs.cameras).normalized()
        return [Lesson(around[chosen], guessed[chosen], own, pixels[:, 0])]

    tuned = TunedField(network, inputs, settings.mode)
    recipe = Recipe(settings.learning_rate, weight_decay=0, decay="linear", warmup=0.03)
    with torch.enable_grad():
        for _ in watch(fit(tuned, recipe, settings.steps, lesson)):
            pass
    return tuned.requires_grad_(False)


def mean_guess(network: LightField, inputs: Views, rays: Rays) -> Float[Tensor, "ray 4"]:
    """Colour and opacity, as a mean over the eight worlds that quarter turns and a mirror give."""
    guesses = []
    for views, mirror in ((inputs, torch.eye(3)), (inputs.mirrored(), MIRROR)):
        for turn in (QUARTER_TURN.matrix_power(turns) for turns in range(4)):
            encoded = network.encode(replace(views, cameras=views.cameras.moved(similarity(turn).to(rays.origins))))
            change = (turn @ mirror).T.to(rays.origins)
            color, _, opacity = network.trace(Rays(rays.origins @ change, rays.directions @ change), encoded)
            guesses.append(torch.cat([color, opacity[:, None]], dim=-1))
    return torch.stack(guesses).mean(0)


def _rays_at_object(network: LightField, inputs: Views, count: int, random: torch.Generator) -> Rays:
    """From all round. A thin object may get fewer."""
    cameras, tries = surrounding_cameras(512, 1), 4 * count
    pixels, views = torch.rand(tries, 2, generator=random), torch.randint(len(cameras), (tries,), generator=random)
    rays = rays_through(pixels, views, cameras).normalized()[0].to(network.device)
    march = network.features([inputs]).grid.march(
        rays.origins[None], rays.directions[None], network.config.coarse_samples
    )
    return rays[(march.weights[0].sum(-1) > MIN_OPACITY).nonzero()[:count, 0]]
