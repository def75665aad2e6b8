"""The `nerfdets` command: arguments and messages. Each command imports its job, so that `--help` is instant."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nerfdets_ns.messages import explained_errors, show_messages

log = logging.getLogger("nerfdets_ns.cli")
app = typer.Typer(
    help="Finds labelled 3D boxes in posed photos of rooms. Train with `ns-train nerfdets`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
synth = typer.Typer(help="Render a labelled data set.", no_args_is_help=True)
app.add_typer(synth, name="synth")

SplitName = Literal["train", "val", "test", "all"]
WEIGHTS_HELP = "A run's folder or config.yml, an exported .safetensors file, or a released NeRF-Det checkpoint."
Data = Annotated[Path, typer.Argument(help="A data set's root, or one scene's folder.")]
Split = Annotated[SplitName | None, typer.Option(help="The scenes to use.", show_default="val if official, or all")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Where the weights and results go.")] = Path("outputs/demo"),
    steps: Annotated[int, typer.Option(min=1, help="Training steps.")] = 600,
    viewer: Annotated[bool, typer.Option(help="Show the results in the browser.")] = True,
) -> None:
    """Train a small detector for a few minutes, and show it rooms that it has not seen."""
    from nerfdets_ns.jobs.demo import demo

    demo(out, steps=steps, viewer=viewer)


@app.command()
def check(
    data: Data,
    split: Annotated[SplitName, typer.Option(help="The scenes to check.")] = "all",
    out: Annotated[Path | None, typer.Option(help="Draw the true boxes on frames here, to check by eye.")] = None,
    as_json: Json = False,
) -> None:
    """Say what a data set holds and what is wrong with it."""
    from nerfdets_ns.jobs.check import check

    report = check(data, split=split, out=out)
    print(json.dumps(report) if as_json else "\n".join(_described(report)))
    if not any(scene["frames"] for scene in report["scenes"]):
        raise typer.Exit(1)


@app.command()
def detect(
    data: Data,
    out: Annotated[Path, typer.Option(help="Gets a folder for each scene.")],
    weights: Annotated[Path, typer.Option(help=WEIGHTS_HELP)],
    split: Split = None,
    min_score: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Drop weaker boxes.", show_default="0.01 in boxes.json, 0.15 in pictures"),
    ] = None,
    device: Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N.", show_default="cuda if present")] = None,
    precision: Annotated[
        Literal["auto", "float32", "bfloat16"], typer.Option(help="Of the convolutions. auto lets a GPU use TF32.")
    ] = "auto",
    view: Annotated[bool, typer.Option("--view", help="Then show the results in the browser.")] = False,
) -> None:
    """Find the objects in rooms. Writes boxes.json, frames with boxes, a floor plan and a GLB."""
    from nerfdets_ns.jobs.detect import detect

    detect(data, out, weights, split=split, min_score=min_score, device=device, precision=precision, view=view)


@app.command()
def score(
    data: Annotated[Path, typer.Argument(help="A labelled data set, or a folder of <scene id>/boxes.json.")],
    results: Annotated[Path, typer.Argument(help="The folder that `detect` wrote.")],
    split: Split = None,
    as_json: Json = False,
) -> None:
    """Score detections against the true boxes: mAP and mAR at IoU .25, .50 and .70."""
    import rich

    from nerfdets_ns.jobs.score import score
    from nerfdets_ns.viz.tables import score_table

    scores = score(data, results, split=split)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        rich.print(score_table(scores))


@app.command()
def export(
    weights: Annotated[Path, typer.Argument(help=WEIGHTS_HELP)],
    out: Annotated[Path, typer.Argument(help="The .safetensors file to write.")],
) -> None:
    """Write one portable file with the weights, the architecture and the class names."""
    from nerfdets_ns.jobs.export import export

    log.info("Wrote %s.", export(weights, out))


@synth.command()
def rooms(
    out: Annotated[Path, typer.Argument(help="Gets a folder for each room.")],
    count: Annotated[int, typer.Option(min=1, max=100_000, help="Rooms.")] = 200,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other rooms.")] = 0,
    frames: Annotated[int, typer.Option(min=1, max=10_000, help="Frames a room.")] = 40,
    width: Annotated[int, typer.Option(min=16, max=4096, help="Of a frame, in pixels.")] = 320,
    height: Annotated[int, typer.Option(min=16, max=4096, help="Of a frame, in pixels.")] = 240,
) -> None:
    """Render furnished rooms with depth and boxes. Needs no download."""
    from nerfdets_ns.jobs.synth import synth_rooms

    written = synth_rooms(out, count=count, seed=seed, frames=frames, width=width, height=height)
    log.info("%s holds the %d rooms.", out, len(written))


def _described(report: dict[str, Any]) -> list[str]:
    lines = []
    for scene in report["scenes"]:
        summary = "cannot be read"
        if scene["frames"]:
            width, height = scene["image_size"]
            boxes = f"{len(scene['boxes'])} boxes" if scene["labelled"] else "no labels"
            summary = (
                f"{scene['frames']} frames of {width}x{height}, {'' if scene['has_depth'] else 'no '}depth, {boxes}"
            )
        lines += [f"{scene['id']} ({scene['split']}): {summary}", *(f"  ! {problem}" for problem in scene["problems"])]
    usable = sum(scene["frames"] > 0 for scene in report["scenes"])
    total = f"{report['layout']}, split {report['split']}: {usable} of {len(report['scenes'])} scenes are usable."
    return [*lines, *(f"! {problem}" for problem in report["problems"]), total]


def main() -> None:
    show_messages()
    with explained_errors():
        app(prog_name="nerfdets")


if __name__ == "__main__":
    main()
