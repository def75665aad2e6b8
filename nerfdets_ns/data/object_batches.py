"""The objects, input views and rays of each training step. They depend on the seed and the step alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from nerfdets_ns.data.batches import SceneOrder
from nerfdets_ns.data.objects import load_shots
from nerfdets_ns.dataset import ObjectEntry
from nerfdets_ns.geometry.cameras import Rays, rays_through
from nerfdets_ns.messages import require_settings
from nerfdets_ns.ops.team import ALONE, Team
from nerfdets_ns.scene import Views


@dataclass(frozen=True)
class ObjectSampling:
    """What a training step shows the network."""

    objects_per_step: int = 4
    """Over all devices together."""
    input_views: tuple[int, ...] = (1, 2, 3)
    """A step draws its number of input views from these."""
    target_views: int = 4
    """The views of an object that a step reads for its rays."""
    rays: int = 128
    """Rays an object."""
    foreground_steps: int = 100_000
    """For this many steps, rays come from the rectangle around the object, and afterwards from anywhere."""
    categories: tuple[str, ...] = ()
    """Train on these categories only. By default, on all."""

    def __post_init__(self) -> None:
        counts = (self.objects_per_step, self.target_views, self.rays, min(self.input_views, default=0))
        require_settings({"the numbers of objects, views and rays a step must be 1 or more": min(counts) >= 1})


@dataclass(frozen=True)
class ObjectTargets:
    rays: Rays
    color: Float[Tensor, "ray 3"]
    alpha: Float[Tensor, " ray"]
    depth: Float[Tensor, " ray"]
    """z-depth, 0 on the background."""
    depth_known: Bool[Tensor, " ray"]

    def to(self, device: torch.device | str) -> "ObjectTargets":
        return ObjectTargets(**{name: value.to(device) for name, value in vars(self).items()})


@dataclass(frozen=True)
class ObjectBatch:
    """Several objects in one pass, since the encoder's BatchNorm works over all their images."""

    inputs: list[Views]
    targets: list[ObjectTargets]
    seed: int
    """Seeds the depths along the first object's rays. Each further object takes the next number."""
    progress: float | None = None
    """The share of training that is done, which anneals the encoding. None leaves the encoding as it is."""
    team: Team = ALONE
    """The processes that each hold as many of the step's objects."""

    def to(self, device: torch.device | str) -> "ObjectBatch":
        inputs, targets = [views.to(device) for views in self.inputs], [rays.to(device) for rays in self.targets]
        return replace(self, inputs=inputs, targets=targets)


@dataclass(frozen=True)
class ObjectBatches:
    entries: Sequence[ObjectEntry]
    sampling: ObjectSampling
    image_side: int
    steps: int
    seed: int
    team: Team = ALONE
    _order: SceneOrder = field(default_factory=SceneOrder)

    def __getitem__(self, step: int) -> list[ObjectBatch]:
        sampling, random = self.sampling, np.random.default_rng([self.seed, 2, step])
        count, seed = random.choice(sampling.input_views), int(random.integers(2**62))

        def draw(entry: ObjectEntry, random: np.random.Generator) -> tuple[Views, ObjectTargets]:
            obj = entry.open()
            inputs, targets = (
                random.permutation(len(obj.shots.names))[:n].tolist() for n in (count, sampling.target_views)
            )
            views = load_shots(obj, obj.shots, targets, self.image_side)
            eligible = (
                around_object(views)
                if step < sampling.foreground_steps
                else torch.ones_like(views.images[:, 0], dtype=torch.bool)
            )
            rays = draw_object_rays(views, eligible, sampling.rays, random)
            return load_shots(obj, obj.shots, inputs, self.image_side, depth=False), rays

        own = sampling.objects_per_step // self.team.size
        first = step * sampling.objects_per_step + self.team.rank * own
        visits = range(first, first + own)
        inputs, targets = zip(
            *(self._order.visit(self.entries, self.seed, visit, draw) for visit in visits), strict=True
        )
        return [ObjectBatch(list(inputs), list(targets), seed + first, step / self.steps, self.team)]


def around_object(views: Views) -> Bool[Tensor, "view height width"]:
    """The pixels of each view's smallest rectangle that holds the object."""
    assert views.alpha is not None

    def spanned(covered: Bool[Tensor, "view place"]) -> Tensor:
        return (covered.cumsum(1) > 0) & (covered.flip(1).cumsum(1).flip(1) > 0)

    covered = views.alpha > 0
    return spanned(covered.any(2))[:, :, None] & spanned(covered.any(1))[:, None]


def draw_object_rays(
    views: Views, eligible: Bool[Tensor, "view height width"], count: int, random: np.random.Generator
) -> ObjectTargets:
    """Each ray takes a view at random, and then one of that view's eligible pixels."""
    assert views.alpha is not None
    eligible = eligible | ~eligible.flatten(1).any(1)[:, None, None]
    sizes = eligible.sum((1, 2)).numpy()
    chosen = random.integers(len(views), size=count)
    places = (sizes.cumsum() - sizes)[chosen] + random.integers(sizes[chosen])
    view, row, column = eligible.nonzero()[torch.from_numpy(places)].T
    alpha = views.alpha[view, row, column] / 255
    depth = torch.zeros(count) if views.depth is None else views.depth[view, row, column]
    # A pixel on the silhouette has neither the object's depth nor the background's.
    known = ((depth > 0) | (alpha == 0)) & (views.depth is not None)
    rays = rays_through(torch.stack([column, row], dim=-1) + 0.5, view, views.cameras)
    return ObjectTargets(rays, views.images[view, :, row, column] / 255, alpha, depth, known)
