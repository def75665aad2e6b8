"""The data manager: many rooms for training and scoring, and one on display."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tyro
from nerfstudio.data.datamanagers.base_datamanager import DataManager, DataManagerConfig
from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.data.datasets.base_dataset import InputDataset

from nerfdets_ns.data.batches import TrainingBatches
from nerfdets_ns.data.cache import CachedRoom, FrameCache, default_cache_folder, require_free_space
from nerfdets_ns.data.examples import Sampling, draw_example
from nerfdets_ns.data.workers import default_workers, in_workers
from nerfdets_ns.dataparsers import rooms
from nerfdets_ns.dataparsers.cameras import to_nerfstudio
from nerfdets_ns.dataset import RoomEntry
from nerfdets_ns.detection.config import DetectorConfig
from nerfdets_ns.formats.reading import such_as
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Example, Views

log = logging.getLogger(__name__)

if TYPE_CHECKING:
    RoomsDataParserChoice = rooms.RoomsDataParserConfig
else:
    RoomsDataParserChoice = tyro.conf.OmitSubcommandPrefixes[
        tyro.extras.subcommand_type_from_defaults(
            {
                "any-data": rooms.RoomsDataParserConfig(),
                "scannetv2-data": rooms.scannetv2.config,
                "arkitscenes-data": rooms.arkitscenes.config,
                "captures-data": rooms.captures.config,
            },
            prefix_names=False,
        )
    ]


@dataclass
class RoomsDataManagerConfig(DataManagerConfig):
    """Where the rooms come from, and what training draws from them."""

    _target: type = field(default_factory=lambda: RoomsDataManager)
    dataparser: RoomsDataParserChoice = field(default_factory=rooms.RoomsDataParserConfig)
    sampling: Sampling = field(default_factory=Sampling)
    cache_dir: Path | None = None
    """Where resized frames are kept. By default NERFDETS_CACHE, or else the user's cache folder."""
    workers: int | None = None
    """Processes that load frames. By default half of the cores, and at most 8."""
    masks_on_gpu: tyro.conf.Suppress[bool] = False
    images_on_gpu: tyro.conf.Suppress[bool] = False

    def open(self) -> rooms.RoomsDataParser:
        """`--data` lands here if it comes before the dataparser's name, and there if it comes after."""
        return replace(self.dataparser, data=self.data or self.dataparser.data).setup()


def training_rooms(parser: rooms.RoomsDataParser) -> list[RoomEntry]:
    split = parser.config.train_split
    remedy = "To train on other scenes, end the command with `any-data --train-split all`."
    entries = [entry for entry in parser.dataset.require(split, remedy) if entry.labelled]
    if not entries:
        raise DataError(f"{parser.dataset.path}: no {split} scene has labels. `nerfdets check` says what is missing.")
    return entries


class RoomsDataManager(DataManager):
    """Nerfstudio's `train_dataset` and `eval_dataset` are the room on display, which is all that its tools read."""

    def __init__(self, config: RoomsDataManagerConfig, detector: DetectorConfig, test_mode: str) -> None:
        super().__init__()
        self.config, self.test_mode = config, test_mode
        self.dataparser = config.open()
        self.dataset = self.dataparser.dataset
        self.workers = default_workers() if config.workers is None else config.workers
        folder = config.cache_dir or default_cache_folder()
        self.train_cache = FrameCache(folder, detector.images, config.sampling.max_frames, ".jpg")
        self.eval_cache = FrameCache(folder, detector.images, detector.views, ".png")
        self.eval_entries = self._rooms_to_score()
        self.shown = self._first_readable(self.dataparser.chosen_scene(self.eval_entries[0]))
        self.train_dataset = self.eval_dataset = _ShownDataset(self.eval_cache.room(self.shown))

    def training_batches(
        self, classes: tuple[str, ...], rooms_per_step: int, seed: int, steps: range
    ) -> Iterator[list[Example]]:
        entries = training_rooms(self.dataparser)
        needed = self.train_cache.bytes_to_come(entries) + self.eval_cache.bytes_to_come(self.eval_entries)
        require_free_space(self.train_cache.folder, needed)
        batches = TrainingBatches(entries, self.train_cache, classes, self.config.sampling, rooms_per_step, seed)
        return in_workers(batches.__getitem__, steps, self.workers)

    def scoring_rooms(self, classes: tuple[str, ...]) -> Iterator[tuple[Views, Boxes]]:
        """A room that cannot be read is an error here, since leaving it out would change the score."""
        require_free_space(self.eval_cache.folder, self.eval_cache.bytes_to_come(self.eval_entries))
        load = partial(_scoring_room, self.eval_cache, self.eval_entries, classes)
        return in_workers(load, range(len(self.eval_entries)), self.workers if len(self.eval_entries) > 1 else 0)

    def eval_example(self, classes: tuple[str, ...]) -> Example:
        """Always the same one, so that its losses compare from step to step."""
        room = self.eval_cache.room(self.shown)
        sampling = replace(self.config.sampling, flip=False, grid_jitter=0.0)
        return draw_example(
            room.load, len(room.cameras), room.require_boxes(classes), sampling, np.random.default_rng(0)
        )

    def get_datapath(self) -> Path:
        return self.dataset.path

    def get_train_rays_per_batch(self) -> int:
        return max(1, self.config.sampling.rays)

    def _rooms_to_score(self) -> list[RoomEntry]:
        split = self.dataparser.config.eval_split
        entries = self.dataset.select(split)
        if unlabelled := [entry.id for entry in entries if not entry.labelled]:
            log.warning(
                "%d %s scenes have no labels and are not scored: %s.", len(unlabelled), split, such_as(unlabelled)
            )
        if labelled := [entry for entry in entries if entry.labelled]:
            return labelled
        log.warning("No labelled scene is in the split %s, so scores are of the training scenes.", split)
        return training_rooms(self.dataparser)

    def _first_readable(self, preferred: RoomEntry) -> RoomEntry:
        for entry in (preferred, *self.dataset.entries):
            try:
                self.eval_cache.room(entry)
            except DataError as error:
                log.warning("%s", error)
            else:
                return entry
        raise DataError(f"{self.dataset.path}: no scene can be read. `nerfdets check` says what is wrong with each.")


def _scoring_room(
    cache: FrameCache, entries: list[RoomEntry], classes: tuple[str, ...], index: int
) -> tuple[Views, Boxes]:
    room = cache.room(entries[index])
    return room.load_all(), room.require_boxes(classes)


class _ShownDataset(InputDataset):
    def __init__(self, room: CachedRoom) -> None:
        names = [Path(room.id) / f"{index:06d}.png" for index in range(len(room.cameras))]
        super().__init__(DataparserOutputs(names, to_nerfstudio(room.cameras)))
        self.room = room

    def get_numpy_image(self, image_idx: int) -> Any:
        return self.room.load([image_idx]).images[0].permute(1, 2, 0).numpy()
