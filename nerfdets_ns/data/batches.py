"""The batch of each training step. It depends on the seed and the step alone, so a resumed run sees the same data."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from nerfdets_ns.data.cache import FrameCache
from nerfdets_ns.data.examples import Sampling, draw_example
from nerfdets_ns.dataset import Entry, RoomEntry
from nerfdets_ns.messages import DataError
from nerfdets_ns.ops.team import ALONE, Team
from nerfdets_ns.scene import Example

log = logging.getLogger(__name__)


class SceneOrder:
    """Each pass visits every scene once. One that cannot be read is named once, and the next stands in for it."""

    def __init__(self) -> None:
        self._reported: set[str] = set()

    def visit[AnyEntry: Entry, Drawn](
        self, entries: Sequence[AnyEntry], seed: int, visit: int, draw: Callable[[AnyEntry, Generator], Drawn]
    ) -> Drawn:
        """Each visit has random numbers of its own, so it does not matter which process makes it."""
        lap, position = divmod(visit, len(entries))
        for index in np.roll(np.random.default_rng([seed, 0, lap]).permutation(len(entries)), -position).tolist():
            try:
                return draw(entries[index], np.random.default_rng([seed, 1, visit]))
            except DataError as error:
                if str(error) not in self._reported:
                    self._reported.add(str(error))
                    log.warning("Skipping %s. %s", entries[index].id, error)
        raise DataError("None of the training scenes can be read. `nerfdets check` says what is wrong with each.")


@dataclass(frozen=True)
class RoomBatches:
    entries: Sequence[RoomEntry]
    cache: FrameCache
    classes: tuple[str, ...]
    sampling: Sampling
    seed: int
    team: Team = ALONE
    _order: SceneOrder = field(default_factory=SceneOrder)

    def __getitem__(self, step: int) -> list[Example]:
        """This process's share of the step's rooms."""
        size = self.sampling.batch_size(len(self.entries))

        def draw(entry: RoomEntry, random: Generator) -> Example:
            room = self.cache.room(entry)
            frames = np.arange(len(room.cameras))
            if len(frames) > self.sampling.max_frames:
                # Views from all over a large floor would hardly overlap.
                positions = room.cameras.positions.numpy()
                frames = np.linalg.norm(positions - random.choice(positions), axis=1).argsort()[
                    : self.sampling.max_frames
                ]
            boxes = room.require_boxes(self.classes)
            return draw_example(
                lambda some: room.load(frames[some].tolist()), len(frames), boxes, self.sampling, random
            )

        visits = self.team.share(range(step * size, (step + 1) * size))
        return [self._order.visit(self.entries, self.seed, visit, draw) for visit in visits]
