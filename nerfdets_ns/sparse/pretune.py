"""Pre-tuning of the encoder. The report does not name the task, and we classify the objects' categories."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Int, UInt8
from torch import Tensor, nn

from nerfdets_ns.data.batches import SceneOrder
from nerfdets_ns.data.objects import load_shots
from nerfdets_ns.dataset import ObjectEntry
from nerfdets_ns.fit import Fitter
from nerfdets_ns.ops.resnet import ResNet
from nerfdets_ns.sparse.config import ADAM
from nerfdets_ns.sparse.network import PixelNeRF, encoder_input

IMAGES_PER_STEP = 16


@dataclass(frozen=True)
class Labelled:
    images: UInt8[Tensor, "image 3 side side"]
    labels: Int[Tensor, " image"]

    def to(self, device: torch.device | str) -> "Labelled":
        return Labelled(self.images.to(device), self.labels.to(device))


@dataclass(frozen=True)
class CategoryBatches:
    """An epoch shows one view of each object."""

    entries: Sequence[ObjectEntry]
    image_side: int
    epochs: int
    seed: int
    _order: SceneOrder = field(default_factory=SceneOrder)

    @property
    def categories(self) -> list[str]:
        return sorted({entry.category for entry in self.entries})

    def __len__(self) -> int:
        return math.ceil(self.epochs * len(self.entries) / IMAGES_PER_STEP) if len(self.categories) > 1 else 0

    def __getitem__(self, step: int) -> Labelled:
        categories = self.categories

        def draw(entry: ObjectEntry, random: np.random.Generator) -> tuple[Tensor, int]:
            obj = entry.open()
            view = int(random.integers(len(obj.shots.names)))
            views = load_shots(obj, obj.shots, [view], self.image_side, depth=False)
            return views.images, categories.index(entry.category)

        visits = range(step * IMAGES_PER_STEP, (step + 1) * IMAGES_PER_STEP)
        images, labels = zip(
            *(self._order.visit(self.entries, self.seed, visit, draw) for visit in visits), strict=True
        )
        side = max(max(image.shape[2:]) for image in images)
        padded = [F.pad(image, (0, side - image.shape[3], 0, side - image.shape[2])) for image in images]
        return Labelled(torch.cat(padded), torch.tensor(labels))


def pretune(
    network: PixelNeRF, batches: Iterable[Labelled], steps: int, categories: int, *, pretrained: bool
) -> Iterator[float]:
    """Yields each step's loss. At the end the network takes the stages that it uses, and the rest is discarded."""
    classifier = _Classifier(network, categories)
    if pretrained:
        classifier.backbone.load_imagenet_weights()
    fitter = Fitter(classifier.to(network.device), replace(ADAM, decay="cosine"), steps)
    for step, batch in enumerate(batches):
        yield fitter.step(step, [batch])["category"]
    tuned = classifier.backbone.state_dict()
    network.backbone.load_state_dict({name: tuned[name] for name in network.backbone.state_dict()})


class _Classifier(nn.Module):
    def __init__(self, network: PixelNeRF, categories: int) -> None:
        super().__init__()
        self.backbone, self.first_pool = ResNet(network.config.backbone, stages=4), network.config.first_pool
        self.head = nn.Linear(self.backbone.widths[-1], categories)

    def forward(self, batch: Labelled) -> dict[str, Tensor]:
        features = self.backbone(encoder_input(batch.images), first_pool=self.first_pool)[-1].mean(dim=(2, 3))
        return {"category": F.cross_entropy(self.head(features), batch.labels)}
