"""What several jobs share: choosing scenes, going through them, and placing a network on its device."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from nerfdets_ns.data.frames import ImageSize, load_views, spread_evenly
from nerfdets_ns.dataset import Dataset, Entry, SplitChoice
from nerfdets_ns.formats.images import write_image
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.messages import DataError
from nerfdets_ns.ops.precision import Precision, set_precision
from nerfdets_ns.ops.team import Team, take_own_gpu
from nerfdets_ns.scene import Room
from nerfdets_ns.viz.display import annotated

if TYPE_CHECKING:
    from nerfdets_ns.detection.storage import AnyDetector
    from nerfdets_ns.sparse.storage import AnyNetwork

log = logging.getLogger(__name__)
DRAWN_FRAMES = 12
_CONSOLE = Console(stderr=True)


def choose_scenes[AnyEntry: Entry](dataset: Dataset[AnyEntry], split: SplitChoice | None) -> list[AnyEntry]:
    """The scenes of a split. It says which split that is, and what the data set lacks."""
    split = split or dataset.default_split
    for problem in dataset.problems:
        if split != "all" or problem not in dataset.split_problems:
            log.warning("%s", problem)
    entries = dataset.require(split, "Choose another with --split.")
    log.info("Using %d of %d %s scenes (split: %s).", len(entries), len(dataset.entries), dataset.layout, split)
    return entries


def with_progress[Item](items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Standard output stays free for results."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=_CONSOLE, redirect_stdout=False, disable=not Team.launched().is_first) as progress:
        yield from progress.track(items, total, description=description)


def write_frames(folder: Path, room: Room, boxes: Boxes, classes: tuple[str, ...], *, scores: bool) -> None:
    indices = spread_evenly(len(room.cameras), DRAWN_FRAMES)
    pictures = annotated(load_views(room, indices, ImageSize(800, 600)), boxes, classes, scores=scores)
    for index, picture in zip(indices, pictures, strict=True):
        write_image(folder / f"{room.frames.names[index]}.jpg", picture)


def prepared[Network: AnyDetector | AnyNetwork](network: Network, device: str | None, precision: Precision) -> Network:
    take_own_gpu()
    try:
        network.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, AssertionError) as error:
        raise DataError(f"The device {device!r} cannot be used here. Try cpu, or leave it out.") from error
    set_precision(network, precision)
    return network


def own_scenes[AnyEntry: Entry](entries: Sequence[AnyEntry]) -> Sequence[AnyEntry]:
    """Under torchrun, each process takes a share. They exchange nothing."""
    own = (team := Team.launched()).share(entries)
    if team.size > 1:
        log.info("Process %d of %d takes %d of the scenes.", team.rank + 1, team.size, len(own))
    return own


def each_scene[AnyEntry: Entry](
    entries: Sequence[AnyEntry], description: str, run: Callable[[AnyEntry], bool], out: Path
) -> None:
    """`run` says whether it had anything to do. A scene that cannot be read does not stop the others."""
    worked, failures = [], []
    for entry in with_progress(entries, description, len(entries)):
        try:
            worked.append(run(entry))
        except DataError as error:
            failures.append(f"{entry.id}: {error}")
    log.info("Wrote the results of %d of %d scenes to %s.", sum(worked), len(entries), out)
    if not all(worked):
        log.info("%d were there already, from the same data, weights and settings.", worked.count(False))
    if failures:
        raise DataError("\n".join([f"{len(failures)} of {len(entries)} scenes could not be read.", *failures]))
