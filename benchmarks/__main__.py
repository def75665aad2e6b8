"""`make bench`: each piece of work beside its baseline, in one run."""

import json
from dataclasses import replace
from typing import Annotated

import rich
import torch
import typer
from rich.table import Table

from benchmarks import detection
from benchmarks.measure import Work, in_new_process
from nerfdets_ns.formats.arrays import ArrayFrames
from nerfdets_ns.scene import Room
from nerfdets_ns.synthetic.furnished.library import Library
from nerfdets_ns.synthetic.furnished.rooms import make_furnished_room

ROWS: dict[str, tuple[Work, Work]] = {"detect-fast": (detection.dense_nerfdet, detection.fast)}
VIEWS, QUICK_VIEWS = 100, 20


def filmed_room(views: int) -> Room:
    room = make_furnished_room(Library(None, {}, {}), seed=11, index=0, frames=views)
    return replace(room, frames=ArrayFrames([room.frames.color(index) for index in range(views)]))


def main(
    quick: Annotated[bool, typer.Option("--quick", help=f"{QUICK_VIEWS} views in place of {VIEWS}, once.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")] = False,
) -> None:
    device, room = "cuda" if torch.cuda.is_available() else "cpu", filmed_room(QUICK_VIEWS if quick else VIEWS)
    rows, table = [], Table("row", "device", "baseline s", "s", "ratio", "baseline MB", "MB")
    for name, works in ROWS.items():
        (slow, large), (seconds, peak) = (in_new_process(work, room, device, 1 if quick else 2) for work in works)
        figures = {"baseline_seconds": slow, "seconds": seconds, "baseline_peak_mb": large, "peak_mb": peak}
        rows.append({"name": name, "device": device, "baseline": works[0].__name__, **figures})
        table.add_row(
            name, device, f"{slow:.2f}", f"{seconds:.2f}", f"{slow / seconds:.1f}", f"{large:.0f}", f"{peak:.0f}"
        )
    print(json.dumps({"rows": rows})) if as_json else rich.print(table)


if __name__ == "__main__":
    typer.run(main)
