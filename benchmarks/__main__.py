"""`make bench`: each piece of work beside its baseline, in one run."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import rich
import torch
import typer
from rich.table import Column, Table

from benchmarks import detection, sparse
from benchmarks.measure import Row, in_new_process

ROWS: dict[str, Row[Any]] = {row.name: row for row in [*detection.ROWS, *sparse.ROWS]}


def results(rows: Sequence[Row[Any]], device: str, quick: bool) -> Iterator[dict[str, Any]]:
    @cache
    def made(inputs: Callable[[bool], object]) -> object:
        return inputs(quick)

    @cache
    def measured(work: Callable, inputs: Callable[[bool], object]) -> dict[str, float]:
        return in_new_process(work, made(inputs), device, quick)

    for row in rows:
        typer.echo(f"Measuring {row.name}", err=True)
        baseline = {f"baseline_{name}": figure for name, figure in measured(row.baseline, row.inputs).items()}
        names = {"name": row.name, "device": device, "baseline": row.baseline.__name__}
        yield names | baseline | measured(row.ours, row.inputs)


def as_table(rows: Sequence[dict[str, Any]], title: str) -> Table:
    columns = Column("row", no_wrap=True), "baseline\ns", "s", "ratio", "baseline\nMB", "MB", "also"
    table = Table(*columns, title=title, box=None)
    for row in rows:
        slow, seconds, large, peak = (
            row[f"{side}{name}"] for name in ("seconds", "peak_mb") for side in ("baseline_", "")
        )
        others = [name for name in row if not name.endswith(("name", "device", "baseline", "seconds", "peak_mb"))]
        figures = f"{slow:.3f}", f"{seconds:.3f}", f"{slow / seconds:.1f}", f"{large:.0f}", f"{peak:.0f}"
        table.add_row(row["name"], *figures, "\n".join(f"{name} {row[name]:.4g}" for name in others))
    return table


def main(
    quick: Annotated[bool, typer.Option("--quick", help="Small sizes, once each, to see that all rows run.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")] = False,
    rows: Annotated[str, typer.Option(help="The rows to run, with commas between them.")] = ",".join(ROWS),
    pixelnerf_weights: Annotated[
        Path | None, typer.Option(help="Trained sparse-pixelnerf weights. Without, a stand-in is fitted.", exists=True)
    ] = None,
) -> None:
    if unknown := set(rows.split(",")) - set(ROWS):
        raise typer.BadParameter(f"There is no row {min(unknown)!r}. Choose from {', '.join(ROWS)}.")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    known = ROWS | {row.name: row for row in sparse.rows(pixelnerf_weights)}
    measured = list(results([known[name] for name in rows.split(",")], device, quick))
    title = f"On {device}" + (", at sizes too small for the ratios to mean much" if quick else "")
    print(json.dumps({"rows": measured})) if as_json else rich.print(as_table(measured, title))


if __name__ == "__main__":
    typer.run(main)
