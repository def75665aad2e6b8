"""The batch of each training step. It depends on the seed and the step alone, so a resumed run sees the same data."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nerfdets_ns.data.cache import FrameCache
from nerfdets_ns.data.examples import Sampling, draw_example
from nerfdets_ns.dataset import RoomEntry
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Example

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingBatches:
    entries: Sequence[RoomEntry]
    cache: FrameCache
    classes: tuple[str, ...]
    sampling: Sampling
    rooms_per_step: int
    seed: int
    _reported: set[str] = field(default_factory=set)

    def __getitem__(self, step: int) -> list[Example]:
        return [self._example(step * self.rooms_per_step + index) for index in range(self.rooms_per_step)]

    def _example(self, visit: int) -> Example:
        """Each pass visits every room once. A room that cannot be read is named, and the next stands in for it."""
        lap, position = divmod(visit, len(self.entries))
        order = np.random.default_rng([self.seed, 0, lap]).permutation(len(self.entries))
        for index in np.roll(order, -position):
            try:
                room = self.cache.room(self.entries[index])
                boxes = room.require_boxes(self.classes)
                random = np.random.default_rng([self.seed, 1, visit])
                return draw_example(room.load, len(room.cameras), boxes, self.sampling, random)
            except DataError as error:
                if str(error) not in self._reported:
                    self._reported.add(str(error))
                    log.warning("Skipping %s. %s", self.entries[index].id, error)
        raise DataError("None of the training rooms can be read. `nerfdets check` says what is wrong with each.")
