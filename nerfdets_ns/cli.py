"""The `nerfdets` command: arguments and messages. Jobs load on first use, so `--help` is instant."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import nerfdets_ns
from nerfdets_ns.messages import explained_errors, show_messages

log = logging.getLogger("nerfdets_ns.cli")
app = typer.Typer(
    help="Posed photos to 3D: labelled boxes in rooms, and objects from 1 to 3 views. Train with `ns-train`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
synth = typer.Typer(help="Render a labelled data set.", no_args_is_help=True)
app.add_typer(synth, name="synth")

SplitName = Literal["train", "val", "test", "all"]
WEIGHTS_HELP = "A run's folder or config.yml, an exported .safetensors file, or a released checkpoint."
Data = Annotated[Path, typer.Argument(help="A data set's root, or one scene's folder.")]
Split = Annotated[SplitName | None, typer.Option(help="The scenes to use.", show_default="val if official, or all")]
RenderSize = Annotated[
    int | None, typer.Option(min=8, max=4096, help="Pixels a side.", show_default="what renders in seconds")
]
Out = Annotated[Path, typer.Option(help="Gets a folder for each scene.")]
Weights = Annotated[Path | None, typer.Option(help=WEIGHTS_HELP, show_default="the shipped ones")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N.", show_default="cuda if present")]
Precision = Annotated[
    Literal["auto", "float32", "bfloat16"], typer.Option(help="auto is bfloat16 where the device is fast at it.")
]
View = Annotated[bool, typer.Option("--view", help="Then show the results in the browser.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


@app.command()
def demo(
    kind: Annotated[Literal["room", "object"], typer.Argument(help="Find furniture, or rebuild an object.")] = "room",
    out: Annotated[Path, typer.Option(help="Where the weights and results go.")] = Path("outputs/demo"),
    steps: Annotated[
        int | None, typer.Option(min=1, help="Train a small network, in place of the shipped one.")
    ] = None,
    viewer: Annotated[bool, typer.Option(help="Show the results in the browser.")] = True,
) -> None:
    """Try it with no data. It renders a room and finds the furniture, or an object and rebuilds it from 3 photos."""
    if kind == "room":
        nerfdets_ns.demo(out, steps=steps, viewer=viewer)
    else:
        nerfdets_ns.demo_object(out, steps=steps, viewer=viewer)


@app.command()
def check(
    data: Data,
    split: Annotated[SplitName, typer.Option(help="The scenes to check.")] = "all",
    out: Annotated[Path | None, typer.Option(help="Draw the true boxes on frames here, to check by eye.")] = None,
    as_json: Json = False,
) -> None:
    """Say what a data set holds and what is wrong with it."""
    report = nerfdets_ns.check(data, split=split, out=out)
    print(json.dumps(report) if as_json else "\n".join(_described(report)))
    if not any(scene["frames"] for scene in report["scenes"]):
        raise typer.Exit(1)


@app.command()
def detect(
    data: Data,
    out: Out,
    weights: Weights = None,
    split: Split = None,
    min_score: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Drop weaker boxes.", show_default="0.01 in boxes.json, confident in pictures"),
    ] = None,
    up: Annotated[str | None, typer.Option(help="Such as z, -y or 0,1,0.", show_default="found")] = None,
    scale: Annotated[float | None, typer.Option(help="Metres in the poses' unit.", show_default="estimated")] = None,
    crop_for: Annotated[
        Path | None, typer.Option(help="A run of another method, such as nerfacto: give ns-export's crop for each box.")
    ] = None,
    device: Device = None,
    precision: Precision = "auto",
    view: Annotated[bool, typer.Option("--view", help="Then show and correct the boxes in the browser.")] = False,
) -> None:
    """Find the objects in rooms. Writes boxes as JSON and CSV, frames with boxes, a floor plan and a GLB."""
    nerfdets_ns.detect(**locals())


@app.command()
def reconstruct(
    data: Annotated[Path, typer.Argument(help="A capture of an object, a folder of captures, or OmniObject3D.")],
    out: Out,
    weights: Weights = None,
    split: Split = None,
    views: Annotated[int | None, typer.Option(min=1, max=32, help="Input views.", show_default="3")] = None,
    fine_tune: Annotated[int, typer.Option(min=0, help="Steps of fitting to each object's input views.")] = 0,
    fine_tune_mode: Annotated[
        Literal["frozen-encoder", "frozen-renderer", "everything"], typer.Option(help="What fine-tuning changes.")
    ] = "frozen-encoder",
    turntable_frames: Annotated[int, typer.Option(min=0, max=360, help="0 leaves the turntable out.")] = 24,
    turntable_size: RenderSize = None,
    mesh_resolution: Annotated[int | None, typer.Option(help="Grid points a side.", show_default="as trained")] = None,
    skip_empty: Annotated[
        bool | None, typer.Option(help="Skip space outside the silhouettes.", show_default="as trained")
    ] = None,
    refine_splats: Annotated[bool, typer.Option(help="On CUDA, fit the splats to renders with gsplat.")] = True,
    dataset: Annotated[
        bool, typer.Option("--dataset", help="Also write renders from all round as a Nerfstudio data set.")
    ] = False,
    dataset_views: Annotated[int, typer.Option(min=2, max=1000, help="Images in that data set.")] = 60,
    dataset_size: RenderSize = None,
    device: Device = None,
    precision: Precision = "auto",
    view: View = False,
) -> None:
    """Rebuild objects from a few views. Writes new views, depth, a turntable, a mesh and Gaussian splats."""
    nerfdets_ns.reconstruct(**locals())


@app.command()
def score(
    data: Annotated[Path, typer.Argument(help="A labelled data set, or a folder of <scene id>/boxes.json.")],
    results: Annotated[Path, typer.Argument(help="The folder that `detect` or `reconstruct` wrote.")],
    split: Split = None,
    out: Annotated[Path | None, typer.Option(help="Draw the worst scenes and precision-recall curves here.")] = None,
    as_json: Json = False,
) -> None:
    """Score results against the truth. Boxes get mAP and mAR, and objects PSNR, SSIM and Chamfer distance."""
    import rich

    from nerfdets_ns.viz.tables import box_table, object_table

    scores = nerfdets_ns.score(data, results, split=split, out=out)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        rich.print((box_table if "mAP_0.25" in scores else object_table)(scores))


@app.command()
def export(
    weights: Annotated[Path, typer.Argument(help=WEIGHTS_HELP)],
    out: Annotated[Path, typer.Argument(help="The .safetensors file to write.")],
) -> None:
    """Write one portable file. It holds the weights, the architecture and the class names."""
    log.info("Wrote %s.", nerfdets_ns.export(weights, out))


@synth.command()
def rooms(
    out: Annotated[Path, typer.Argument(help="Gets a folder for each room.")],
    count: Annotated[int | None, typer.Option(min=1, max=100_000, help="Rooms.", show_default="200")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Another seed gives other rooms.", show_default="0")] = None,
    assets: Annotated[
        Path | None, typer.Option(help="Furnish from this folder's Sweet Home 3D libraries or <class>/<mesh> files.")
    ] = None,
    benchmark: Annotated[
        Literal["train", "dev", "val"] | None, typer.Option(help="Render this part of the furnished-rooms benchmark.")
    ] = None,
    frames: Annotated[int | None, typer.Option(min=1, max=10_000, help="Frames a room.", show_default="40")] = None,
    width: Annotated[int, typer.Option(min=16, max=4096, help="Of a frame, in pixels.")] = 320,
    height: Annotated[int, typer.Option(min=16, max=4096, help="Of a frame, in pixels.")] = 240,
) -> None:
    """Render rooms with depth and boxes. Plain ones need no download, and lifelike ones need --assets."""
    written = nerfdets_ns.synth_rooms(**locals())
    log.info("%s holds the %d rooms.", out, len(written))


@synth.command()
def objects(
    out: Annotated[Path, typer.Argument(help="Gets a folder for each category.")],
    count: Annotated[int | None, typer.Option(min=1, help="Objects.", show_default="200, or one a mesh")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other objects.")] = 0,
    assets: Annotated[Path | None, typer.Option(help="Render this folder's <category>/<mesh> files.")] = None,
    views: Annotated[int, typer.Option(min=1, max=1000, help="Views an object.")] = 24,
    size: Annotated[int, typer.Option(min=16, max=4096, help="Of a view, in pixels.")] = 200,
) -> None:
    """Render seeded shapes, or your meshes. They get OmniObject3D's layout."""
    written = nerfdets_ns.synth_objects(out, count=count, seed=seed, assets=assets, views=views, size=size)
    log.info("%s holds the %d objects.", out, len(written))


def _described(report: dict[str, Any]) -> list[str]:
    lines = []
    for scene in report["scenes"]:
        summary = "cannot be read"
        if scene["frames"]:
            width, height = scene["image_size"]
            holds = f"{len(scene['boxes'])} boxes" if scene["labelled"] else "no labels"
            if "category" in scene:
                holds = scene["category"] or "no category"
            summary = (
                f"{scene['frames']} frames of {width}x{height}, {'' if scene['has_depth'] else 'no '}depth, {holds}"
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
