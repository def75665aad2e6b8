"""The objects and weights that the sparse-view rows work on."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from nerfdets_ns.data.object_batches import ObjectBatch, around_object, draw_object_rays
from nerfdets_ns.data.objects import choose_views, load_shots
from nerfdets_ns.fit import fit
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.config import TINY, SparseConfig
from nerfdets_ns.sparse.network import PixelNeRF
from nerfdets_ns.sparse.storage import load_network
from nerfdets_ns.synthetic.objects import make_object

SAMPLE_SCANS = ("pitcher_base", "mustard_bottle", "tomato_soup_can", "potted_meat_can")
INPUTS = 3
STAND_IN_WIDTH = 32


@dataclass(frozen=True)
class Scenes:
    objects: list[Views]
    """Of each, the inputs, the target, and more views that only the stand-in learns from."""
    config: SparseConfig
    weights: dict[str, np.ndarray]
    quick: bool

    def pixelnerf(self, *, skip_empty: bool) -> PixelNeRF:
        network = PixelNeRF(replace(self.config, skip_empty=skip_empty))
        network.load_state_dict({name: torch.from_numpy(array) for name, array in self.weights.items()})
        return network.eval()


def scenes(weights: Path | None, quick: bool) -> Scenes:
    """The sample's scans at 400 px where `NERFDETS_TEST_DATA` has them, and otherwise seeded shapes."""
    side, objects, data = 32 if quick else 400, [], os.environ.get("NERFDETS_TEST_DATA")
    for index, name in enumerate(SAMPLE_SCANS[: 1 if quick else None]):
        scan = sorted(Path(data).glob(f"ycb/*/{name}.glb")) if data else []
        obj = make_object(11, 0 if scan else index, views=12, size=side, assets=scan)
        choice = choose_views(obj, INPUTS)
        objects.append(load_shots(obj, obj.shots, choice.inputs + choice.targets, side))
    network = load_network(weights) if weights else _stand_in(objects, steps=20 if quick else 400)
    assert isinstance(network, PixelNeRF), "These rows need the weights of a pixelNeRF."
    return Scenes(objects, network.config, {name: value.numpy() for name, value in network.state_dict().items()}, quick)


def _stand_in(objects: list[Views], steps: int) -> PixelNeRF:
    """A full-size network with surfaces where these objects have them, since ours is as fast as rays stop early.

    Narrow MLPs are fitted to these very objects, on an untrained encoder, and widened without changing what they
    compute. So its PSNR serves to compare two renderers, and says nothing of the method.
    """
    torch.manual_seed(0)
    narrow, wide = (PixelNeRF(SparseConfig(width=width, annealing=0)) for width in (STAND_IN_WIDTH, SparseConfig.width))
    supervised = [views[[*range(INPUTS), *range(INPUTS + 1, len(views))]] for views in objects]
    pools = [draw_object_rays(views, around_object(views), 2**14, np.random.default_rng(0)) for views in supervised]

    def batch(step: int) -> list[ObjectBatch]:
        pool, rays = pools[step % len(pools)], torch.randint(2**14, (96,))
        return [ObjectBatch([], [replace(pool, **{name: value[rays] for name, value in vars(pool).items()})], step)]

    list(fit(_Fitting(narrow, objects), replace(TINY.recipe, learning_rate=6e-3), steps, batch))
    shapes = {name: value.shape for name, value in wide.state_dict().items()}
    wide.load_state_dict({name: _widened(value, shapes[name]) for name, value in narrow.state_dict().items()})
    return wide


class _Fitting(nn.Module):
    """The step's seed is its number, which says whose turn it is."""

    def __init__(self, network: PixelNeRF, objects: list[Views]) -> None:
        super().__init__()
        self.network = network
        network.backbone.requires_grad_(False).eval()
        self.encoded = [network.encode(views[:INPUTS], fold=False) for views in objects]

    def forward(self, batch: ObjectBatch) -> dict[str, Tensor]:
        return self.network.losses([self.encoded[batch.seed % len(self.encoded)]], batch.targets, batch.seed)


def _widened(value: Tensor, shape: torch.Size) -> Tensor:
    """Each hidden unit is repeated, and what reads it takes the mean of the copies."""
    copies = [new // old for new, old in zip(shape, value.shape, strict=True)]
    return value.tile(copies) / copies[1] if value.ndim == 2 else value.tile(copies)
