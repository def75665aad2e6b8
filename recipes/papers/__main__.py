"""`python -m recipes.papers`: trains and scores the papers' rows, and prints them beside the published ones."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nerfdets_ns.detection.config import NERFDETS as FULL_SIZE
from nerfdets_ns.messages import explained_errors, show_messages
from nerfdets_ns.metrics.boxes import THRESHOLDS
from nerfdets_ns.ops.memory import keep_freed_memory
from recipes.papers import objects, rooms, rows
from recipes.papers.runs import Run, Scores
from recipes.papers.tables import Line, comparison

app = typer.Typer(
    help="The papers' tables. Run a command again, and it goes on where it stopped.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
Work = Annotated[Path, typer.Option(help="Gets the runs.")]
Ablations = Annotated[bool, typer.Option("--ablations", help="Train every row of the ablation tables.")]
Flags = Annotated[list[str] | None, typer.Argument(help="More flags for ns-train, after --.")]
Steps = Annotated[int, typer.Option(min=1, help="Of each run.")]


@app.command()
def nerf_dets(
    data: Annotated[Path, typer.Argument(help="ScanNetV2, in any layout.")],
    flags: Flags = None,
    work: Work = Path("outputs/nerf-dets"),
    ablations: Ablations = False,
) -> None:
    """NeRF-DetS at full size."""
    chosen = rows.room_rows(FULL_SIZE.detector.grid[0]) if ablations else [rows.NERFDETS]
    scores = {row: _trained(row, data, work, row.flags, flags) for row in chosen}
    titles = {f"AP_{at:.2f}": f"AP@{at:.2f}".replace("0.", ".") for at in THRESHOLDS}
    full = scores[rows.NERFDETS]
    classes = (
        Line(name, {key: full[f"{name}_{key}"] for key in titles if f"{name}_{key}" in full}, published)
        for name, published in rows.NERFDETS_CLASSES.items()
    )
    print(comparison(classes, titles), end="\n\n")
    print(comparison((Line(row.name, scores[row], row.published) for row in chosen), rows.ROOM_SCORES))


@app.command()
def challenge(
    data: Annotated[Path, typer.Argument(help="OmniObject3D's renders.")],
    flags: Flags = None,
    work: Work = Path("outputs/challenge"),
    ablations: Ablations = False,
) -> None:
    """The OmniObject3D challenge's winner at full size, on its 10 categories, beside its baseline."""
    chosen = rows.OBJECT_ROWS if ablations else [rows.PIXELNERF, rows.WINNER]
    lines = [
        Line(row.name, _trained(row, data, work, f"{rows.TEN_CATEGORIES} {row.flags}", flags), row.published)
        for row in chosen
    ]
    print(comparison(lines, rows.OBJECT_SCORES))


@app.command()
def room_ablations(
    work: Work = Path("outputs/room-ablations"),
    assets: Annotated[Path, typer.Option(help="Sweet Home 3D's libraries.")] = Path("/usr/share/sweethome3d/furniture"),
    steps: Steps = 1200,
    fast_steps: Annotated[int, typer.Option(min=1, help="Of nerfdets-fast, from nothing.")] = 270,
    training_rooms: Annotated[int, typer.Option(min=1, help="The first of the benchmark's.")] = 200,
    part: Annotated[Literal["dev", "val"], typer.Option(help="To score. Make choices on dev.")] = "val",
    scored_rooms: Annotated[int, typer.Option(min=1, help="The first of that part's, at most.")] = 50,
) -> None:
    """NeRF-DetS's ablations, small enough for a CPU, on rendered rooms. It also draws WORK/diagnosis.png."""
    print(rooms.room_ablations(work, assets, steps, fast_steps, training_rooms, part, scored_rooms))


@app.command()
def object_ablations(
    scans: Annotated[Path, typer.Argument(help="YCB's scans, as <category>/<name>.glb.")],
    work: Work = Path("outputs/object-ablations"),
    steps: Steps = 700,
    fine_tune: Annotated[int, typer.Option(min=1, help="Steps for each scored object.")] = 100,
    training_objects: Annotated[int, typer.Option(min=1, help="Variations of the scans.")] = 300,
) -> None:
    """The challenge report's ablations, small enough for a CPU, on renders of real scans."""
    print(objects.object_ablations(work, scans, steps, fine_tune, training_objects))


def _trained(row: rows.Row, data: Path, work: Path, own_flags: str, flags: list[str] | None) -> Scores:
    run = Run(row, work, ["--data", str(data), *own_flags.split(), *(flags or ())])
    run.train()
    return run.ns_eval()


if __name__ == "__main__":
    show_messages()
    keep_freed_memory()
    with explained_errors():
        app(prog_name="python -m recipes.papers")
