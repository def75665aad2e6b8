"""What several jobs share: choosing rooms, showing progress and drawing frames."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from nerfdets_ns.data.frames import ImageSize, load_views, spread_evenly
from nerfdets_ns.dataset import RoomDataset, RoomEntry, SplitChoice
from nerfdets_ns.formats.images import write_image
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.scene import Room
from nerfdets_ns.viz.display import annotated

log = logging.getLogger(__name__)
Item = TypeVar("Item")
DRAWN_FRAMES = 12


def choose_rooms(dataset: RoomDataset, split: SplitChoice | None) -> list[RoomEntry]:
    """The rooms of a split. It says which split that is, and what the data set lacks."""
    split = split or dataset.default_split
    for problem in dataset.problems:
        log.warning("%s", problem)
    entries = dataset.require(split, "Choose another with --split.")
    log.info("Using %d of %d %s scenes (split: %s).", len(entries), len(dataset.entries), dataset.layout, split)
    return entries


def with_progress(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Standard output stays free for results."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        yield from progress.track(items, total, description=description)


def write_frames(folder: Path, room: Room, boxes: Boxes, classes: tuple[str, ...], *, scores: bool) -> None:
    indices = spread_evenly(len(room.cameras), DRAWN_FRAMES)
    pictures = annotated(load_views(room, indices, ImageSize(800, 600)), boxes, classes, scores=scores)
    for index, picture in zip(indices, pictures, strict=True):
        write_image(folder / f"{room.frames.names[index]}.jpg", picture)
