"""The data manager of objects."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nerfdets_ns.data.object_batches import ObjectBatch, ObjectBatches, ObjectSampling
from nerfdets_ns.data.objects import load_shots, shrunk
from nerfdets_ns.data.workers import in_workers
from nerfdets_ns.dataparsers import objects
from nerfdets_ns.dataparsers.scenes import ScenesDataParser
from nerfdets_ns.dataset import ObjectEntry
from nerfdets_ns.formats.reading import such_as
from nerfdets_ns.host.datamanager import ScenesDataManager, ScenesDataManagerConfig, ShownViews, dataparser_choice
from nerfdets_ns.messages import DataError

if TYPE_CHECKING:
    DataParserChoice = objects.ObjectsDataParserConfig
else:
    DataParserChoice = dataparser_choice(
        {"any-data": objects.ObjectsDataParserConfig(), "omniobject3d-data": objects.omniobject3d.config}
    )


@dataclass
class ObjectsDataManagerConfig(ScenesDataManagerConfig):
    """Where the objects come from, and what training draws from them."""

    _target: type = field(default_factory=lambda: ObjectsDataManager)
    dataparser: DataParserChoice = field(default_factory=objects.ObjectsDataParserConfig)
    sampling: ObjectSampling = field(default_factory=ObjectSampling)


def in_categories(parser: ScenesDataParser[ObjectEntry], categories: tuple[str, ...]) -> list[ObjectEntry]:
    """The training objects of these categories, in any letter case, or of all if none is named."""
    entries, wanted = parser.training_entries(), {name.casefold() for name in categories}
    present = sorted({entry.category.casefold() for entry in entries})
    if absent := sorted(wanted.difference(present)):
        raise DataError(
            f"{parser.dataset.path} has no training object in the categories {', '.join(absent)}. "
            f"Download them, or choose among {such_as(present)}."
        )
    return [entry for entry in entries if not wanted or entry.category.casefold() in wanted]


class ObjectsDataManager(ScenesDataManager[ObjectEntry]):
    def __init__(self, config: ObjectsDataManagerConfig, image_side: int) -> None:
        self.sampling, self.image_side = config.sampling, image_side
        super().__init__(config, self._open_views)

    def training_batches(self, seed: int, steps: range) -> Iterator[list[ObjectBatch]]:
        entries = in_categories(self.dataparser, self.sampling.categories)
        self.announce_training(len(entries))
        batches = ObjectBatches(entries, self.sampling, self.image_side, steps.stop, seed, self.team)
        return in_workers(batches.__getitem__, steps, self.workers)

    def get_train_rays_per_batch(self) -> int:
        return self.sampling.rays * self.sampling.objects_per_step

    def _open_views(self, entry: ObjectEntry) -> ShownViews:
        obj, side = entry.open(), self.image_side
        cameras = shrunk(obj.cameras(obj.shots), side)
        return ShownViews(obj.id, cameras, lambda indices: load_shots(obj, obj.shots, indices, side, depth=False))
