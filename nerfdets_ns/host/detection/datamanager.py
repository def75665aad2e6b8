"""The data manager of rooms."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.data.batches import RoomBatches
from nerfdets_ns.data.cache import FrameCache, default_cache_folder, require_free_space, stored_bytes
from nerfdets_ns.data.examples import Sampling, draw_example
from nerfdets_ns.data.workers import in_workers
from nerfdets_ns.dataparsers import rooms
from nerfdets_ns.dataset import RoomEntry
from nerfdets_ns.detection.config import DetectorConfig
from nerfdets_ns.detection.fast.config import FastConfig
from nerfdets_ns.detection.viewing import in_metres
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.host.datamanager import ScenesDataManager, ScenesDataManagerConfig, ShownViews, dataparser_choice
from nerfdets_ns.jobs.common import with_progress
from nerfdets_ns.messages import DataError
from nerfdets_ns.ops.dinov2 import patch_features
from nerfdets_ns.scene import Example, Room, Views

log = logging.getLogger(__name__)

if TYPE_CHECKING:
    DataParserChoice = rooms.RoomsDataParserConfig
else:
    DataParserChoice = dataparser_choice(
        {
            "any-data": rooms.RoomsDataParserConfig(),
            "scannetv2-data": rooms.scannetv2.config,
            "arkitscenes-data": rooms.arkitscenes.config,
            "captures-data": rooms.captures.config,
        }
    )


@dataclass
class RoomsDataManagerConfig(ScenesDataManagerConfig):
    """Where the rooms come from, and what training draws from them."""

    _target: type = field(default_factory=lambda: RoomsDataManager)
    dataparser: DataParserChoice = field(default_factory=rooms.RoomsDataParserConfig)
    sampling: Sampling = field(default_factory=Sampling)
    cache_dir: Path | None = None
    """Where resized frames are kept. By default NERFDETS_CACHE, or else the user's cache folder."""


class RoomsDataManager(ScenesDataManager[RoomEntry]):
    def __init__(
        self, config: RoomsDataManagerConfig, detector: DetectorConfig | FastConfig, classes: tuple[str, ...]
    ) -> None:
        folder = config.cache_dir or default_cache_folder()
        self.sampling, self.classes = config.sampling, classes
        cached, best = detector.caches_features, isinstance(detector, FastConfig)
        self.train_cache = FrameCache(folder, detector.images, config.sampling.max_frames, ".jpg", cached, _in_metres)
        self.eval_cache = FrameCache(folder, detector.images, detector.views, ".png", best, _in_metres)
        super().__init__(config, self._open_views)

    def training_batches(self, seed: int, steps: range) -> Iterator[list[Example]]:
        entries = self.dataparser.training_entries()
        self.announce_training(len(entries))
        needed = self.train_cache.bytes_to_come(entries) + self.eval_cache.bytes_to_come(self.eval_entries)
        require_free_space(folder := self.train_cache.folder, needed)
        gigabytes = (stored_bytes(folder) + needed) / 1e9
        log.info("The frame cache, %s, will hold about %.1f GB. Delete it when no run uses it.", folder, gigabytes)
        batches = RoomBatches(entries, self.train_cache, self.classes, self.sampling, seed, self.team)
        return in_workers(batches.__getitem__, steps, self.workers)

    def store_features(self, device: torch.device) -> None:
        """The frozen backbone sees each training frame once. Each process starts elsewhere, and skips what is done."""
        if not (entries := self.train_cache.without_features(self.dataparser.training_entries())):
            return
        start = len(entries) * self.team.rank // self.team.size
        entries = entries[start:] + entries[:start]
        require_free_space(self.train_cache.folder, self.train_cache.bytes_to_come(entries, features=True))
        for entry in with_progress(entries, "Caching features", len(entries)):
            try:
                room = self.train_cache.room(entry)
            except DataError:
                continue  # Training names the room when it comes to it.
            room.store_features(device)

    def some_features(self, device: torch.device) -> Float[Tensor, "patch channel"]:
        """Those of a few frames of several training rooms, for a detector that starts from nothing."""
        entries = self.dataparser.training_entries()
        batches = RoomBatches(entries, self.train_cache, self.classes, replace(self.sampling, source_views=4), seed=0)
        views = [example.sources for step in range(8) for example in batches[step]]
        if all(few.depth is None for few in views):
            raise DataError(f"{self.dataset.path} has no depth maps to learn depth from. Start from trained weights.")
        return torch.cat([patch_features(few.images.to(device)).flatten(0, 2) for few in views])

    def scoring_rooms(self, entries: Sequence[RoomEntry]) -> Iterator[tuple[Views, Boxes]]:
        """A room that cannot be read is an error here, since leaving it out would change the score."""
        require_free_space(self.eval_cache.folder, self.eval_cache.bytes_to_come(entries))
        load = partial(_scoring_room, self.eval_cache, entries, self.classes)
        return in_workers(load, range(len(entries)), self.workers if len(entries) > 1 else 0)

    def eval_example(self) -> Example:
        room, sampling = self.eval_cache.room(self.eval_entries[0]), replace(self.sampling, flip=False, grid_jitter=0.0)
        boxes = room.require_boxes(self.classes)
        return draw_example(room.load, len(room.cameras), boxes, sampling, np.random.default_rng(0))

    def get_train_rays_per_batch(self) -> int:
        return max(1, self.sampling.rays * self.sampling.rooms_per_step)

    def _open_views(self, entry: RoomEntry) -> ShownViews:
        room = self.eval_cache.room(entry)
        return ShownViews(room.id, room.cameras, room.load)


def _in_metres(room: Room) -> Room:
    return in_metres(room).room


def _scoring_room(
    cache: FrameCache, entries: Sequence[RoomEntry], classes: tuple[str, ...], index: int
) -> tuple[Views, Boxes]:
    room = cache.room(entries[index])
    return room.load_all(), room.require_boxes(classes)
