"""Images, meshes and fine-tuning from three views of an object.

The baselines are pixelNeRF as released: float32, unfolded features, and all 160 evaluations a ray. Each is timed on
a random subset and scaled, and is spared the encoder, marching cubes and the optimiser. Ours pay for all of these.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from benchmarks.measure import Row, Timed
from benchmarks.objects import INPUTS, Scenes, scenes
from nerfdets_ns.data.object_batches import around_object, draw_object_rays
from nerfdets_ns.geometry.cameras import Rays, image_rays
from nerfdets_ns.metrics.images import psnr
from nerfdets_ns.ops.precision import set_precision
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.config import FineTuning
from nerfdets_ns.sparse.depths import Depths
from nerfdets_ns.sparse.finetune import fine_tuned
from nerfdets_ns.sparse.hull import EXTENT
from nerfdets_ns.sparse.images import render_rays, render_views
from nerfdets_ns.sparse.interface import SparseNetwork
from nerfdets_ns.sparse.network import PixelNeRF
from nerfdets_ns.sparse.storage import load_network
from nerfdets_ns.sparse.surface import extract_mesh

TUNING_STEPS = 5000
# Sizes in a quick run, on a CPU and on a GPU.
SCORED_RAYS = (8, 192, 4096)
TIMED_RAYS = (256, 3000)
GRID_POINTS = (1024, 2**16, 2**20)
MESH_RESOLUTION = (16, 256, 256)
PLAIN_STEP_RAYS = (2, 64, FineTuning.rays)
STEP_RAYS = (8, FineTuning.rays, FineTuning.rays)
TIMED_STEPS = (2, 4, 1000)


def _size(sizes: Sequence[int], given: Scenes, device: str) -> int:
    return sizes[0 if given.quick else 1 if device == "cpu" else 2]


def _ours(given: Scenes, device: str) -> PixelNeRF:
    network = given.pixelnerf(skip_empty=True).to(device)
    set_precision(network, "auto")
    return network


def _target(network: SparseNetwork, views: Views, count: int) -> tuple[Rays, Float[Tensor, "ray 3"]]:
    """Random pixels of the target view, the same for every network."""
    target = views[INPUTS : INPUTS + 1]
    rays = image_rays(network.as_trained(target.cameras))
    chosen = torch.randperm(len(rays), generator=torch.Generator().manual_seed(0))[:count]
    return rays[chosen], target.images[0].flatten(1).T[chosen] / 255


def _psnr(network: SparseNetwork, given: Scenes, device: str, colors: Callable[[int, Rays], Tensor]) -> float:
    """Over the scored rays of all the objects, from a function of an object's number and its rays."""
    targets = [_target(network, views, _size(SCORED_RAYS, given, device)) for views in given.objects]
    found = torch.cat([colors(index, rays).cpu() for index, (rays, _) in enumerate(targets)])
    return psnr(found, torch.cat([truth for _, truth in targets]))


def _pixels(given: Scenes) -> int:
    return given.objects[0].images[0, 0].numel()


def plain_render(given: Scenes, device: str) -> Timed:
    """Weights that were trained with `skip_empty` have fog outside the hull, so `hull_psnr` is the stricter figure:
    that of all 160 samples, with those outside the hull taken as empty.
    """
    network, count = given.pixelnerf(skip_empty=False).to(device), _size(SCORED_RAYS, given, device)
    with torch.no_grad():
        encoded = [network.encode(views[:INPUTS], fold=False) for views in given.objects]
    targets = [_target(network, views, count)[0] for views in given.objects]

    def figures(colors: list[Tensor]) -> dict[str, float]:
        carving = given.pixelnerf(skip_empty=True).to(device)

        def carved(index: int, rays: Rays) -> Tensor:
            rays, _ = rays.to(device).normalized()
            return carving.render(rays, encoded[index], Depths.along(rays, carving.config))[1].color

        plain = _psnr(network, given, device, lambda index, _: colors[index])
        return {"psnr": plain, "hull_psnr": _psnr(network, given, device, carved)}

    return Timed(
        lambda: [render_rays(network, *pair).color for pair in zip(encoded, targets, strict=True)],
        _pixels(given) / (count * len(targets)),
        figures,
    )


def _whole_images(network: SparseNetwork, given: Scenes, device: str) -> Timed:
    """The mean over the objects, from the photos to the picture."""

    def colors(index: int, rays: Rays) -> Tensor:
        return render_rays(network, network.encode(given.objects[index][:INPUTS]), rays).color

    def run() -> object:
        return [
            render_views(network, network.encode(views[:INPUTS]), views.cameras[[INPUTS]]) for views in given.objects
        ]

    return Timed(run, 1 / len(given.objects), lambda _: {"psnr": _psnr(network, given, device, colors)})


def render(given: Scenes, device: str) -> Timed:
    """On a CPU, a random subset of each image's rays is scaled, and the encoding's time is added as it is."""
    network = _ours(given, device)
    if device != "cpu":
        return _whole_images(network, given, device)
    count, encoding, tracing = _size(TIMED_RAYS, given, device), [], []

    def run() -> list[Tensor]:
        colors, seconds = [], np.zeros(2)
        for views in given.objects:
            start = time.perf_counter()
            encoded = network.encode(views[:INPUTS])
            encoded.maps("fine")
            middle = time.perf_counter()
            colors.append(render_rays(network, encoded, _target(network, views, count)[0]).color)
            seconds += np.diff([start, middle, time.perf_counter()]) / len(given.objects)
            del encoded
        encoding.append(seconds[0])
        tracing.append(seconds[1])
        return colors

    def figures(colors: list[Tensor]) -> dict[str, float]:
        score = _psnr(network, given, device, lambda index, rays: colors[index][: len(rays)])
        return {"seconds": float(min(encoding) + min(tracing) * _pixels(given) / count), "psnr": score}

    return Timed(run, figures=figures)


def fast_render(given: Scenes, device: str) -> Timed:
    """`sparse-pixelnerf-fast` with the shipped weights."""
    network = load_network().to(device)
    set_precision(network, "auto")
    return _whole_images(network, given, device)


def plain_mesh(given: Scenes, device: str) -> Timed:
    """The density at every point of the grid. The subset is of whole columns, whose features lie close together."""
    network, side = given.pixelnerf(skip_empty=False).to(device), _size(MESH_RESOLUTION, given, device)
    with torch.no_grad():
        encoded = network.encode(given.objects[0][:INPUTS], fold=False)
    axis, count = torch.linspace(-EXTENT, EXTENT, side), _size(GRID_POINTS, given, device)
    columns = torch.randperm(side**2, generator=torch.Generator().manual_seed(0))[: count // side]
    points = torch.cartesian_prod(axis, axis, axis).view(-1, side, 3)[columns].flatten(0, 1).to(device)
    return Timed(lambda: network.density(points, encoded), side**3 / count)


def mesh(given: Scenes, device: str) -> Timed:
    """The first object's, whole, with the vertex colours that the baseline lacks."""
    network, side = _ours(given, device), _size(MESH_RESOLUTION, given, device)
    return Timed(
        lambda: extract_mesh(network, network.encode(given.objects[0][:INPUTS]), side),
        figures=lambda found: {"vertices": len(found.vertices)},
    )


def plain_steps(given: Scenes, device: str) -> Timed:
    """Forward and backward through both MLPs, scaled to 5,000 steps of 512 rays."""
    network, inputs = given.pixelnerf(skip_empty=False).to(device), given.objects[0][:INPUTS]
    network.backbone.requires_grad_(False)
    encoded, count = network.encode(inputs, fold=False), _size(PLAIN_STEP_RAYS, given, device)
    targets = draw_object_rays(inputs, around_object(inputs), count, np.random.default_rng(0)).to(device)

    @torch.enable_grad()
    def run() -> None:
        losses = network.losses([encoded], [targets], seed=0)
        (losses["coarse_color"] + losses["fine_color"]).backward()

    return Timed(run, TUNING_STEPS * FineTuning.rays / count)


def tuning(given: Scenes, device: str) -> Timed:
    """Scaled to 5,000 steps, and its start-up with them."""
    network = _ours(given, device)
    settings = FineTuning(_size(TIMED_STEPS, given, device), rays=_size(STEP_RAYS, given, device))
    scale = TUNING_STEPS * FineTuning.rays / (settings.steps * settings.rays)
    return Timed(lambda: fine_tuned(network, given.objects[0][:INPUTS], settings), scale)


def rows(weights: Path | None) -> list[Row[Scenes]]:
    inputs = partial(scenes, weights)
    return [
        Row("render-pixelnerf", inputs, plain_render, render),
        Row("render-fast", inputs, plain_render, fast_render),
        Row("mesh-pixelnerf", inputs, plain_mesh, mesh),
        Row("fine-tune", inputs, plain_steps, tuning),
    ]


ROWS = rows(None)
