"""Loading ahead, in worker processes."""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader, Dataset

from nerfdets_ns.messages import DataError
from nerfdets_ns.ops.team import Team


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers() -> int:
    return min(8, usable_cores() // 2 // (Team.launched().local_size or 1))


def in_workers[Item](load: Callable[[int], Item], indices: range, workers: int) -> Iterator[Item]:
    """`map(load, indices)`, in order."""
    # Python's default, a fork server, would import Nerfstudio again and copy the data set to each worker.
    start = "fork" if workers and sys.platform == "linux" else None
    loader = DataLoader(
        _Loads(load),
        batch_size=None,
        sampler=indices,
        num_workers=workers,
        collate_fn=_as_it_is,
        multiprocessing_context=start,
    )
    for item in loader:
        if isinstance(item, DataError | OSError):
            raise item
        yield item


@dataclass
class _Loads(Dataset):
    load: Callable[[int], Any]

    def __getitem__(self, index: int) -> Any:
        try:
            return self.load(index)
        except (DataError, OSError) as error:
            return error  # Raised here, its message would come back wrapped in the worker's traceback.


def _as_it_is[Item](item: Item) -> Item:
    return item
