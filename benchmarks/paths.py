"""`python -m benchmarks.paths`: what users wait for, through the real commands, small and at ten times the size."""

import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Annotated, Any

import psutil
import rich
import typer
from rich.table import Table

from benchmarks import path_data
from nerfdets_ns.data.batches import RoomBatches
from nerfdets_ns.data.cache import FrameCache
from nerfdets_ns.detection.config import NERFDETS_TINY
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.fit import Fitter
from nerfdets_ns.formats.boxes import BOXES_FILE
from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.jobs.common import prepared
from tests.host.browser import blank_page, control, labels
from tests.host.commands import DETECTOR, newest_run, program

TRAINING_ROOMS, TRAINING_SEED = 4, 42
TRAINING = (
    *("nerfdets-tiny", "--pipeline.model.pretrained", False, "--vis", "tensorboard", "--machine.seed", TRAINING_SEED),
    *("--steps-per-eval-batch", 0, "--steps-per-eval-image", 0, "--steps-per-eval-all-images", 0),
)


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float | None = None
    """Of the command's own process, without its loader's."""


class Command:
    """A running command, with an empty frame cache of its own."""

    def __init__(self, work: Path, name: str, *arguments: object) -> None:
        folder = Path(mkdtemp(dir=work))
        self.log, self.peak_mb, self.start = folder / "log", 0.0, time.perf_counter()
        with self.log.open("w") as log:
            environment = os.environ | {"NERFDETS_CACHE": str(folder)}
            words = [program(name), *map(str, arguments)]
            self.process = psutil.Popen(words, stdout=log, stderr=subprocess.STDOUT, env=environment, cwd=folder)

    def watch(self) -> Cost:
        """Until it ends."""
        while self.process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                self.peak_mb = max(self.peak_mb, self.process.memory_info().rss / 1e6)
            time.sleep(0.01)
        return Cost(time.perf_counter() - self.start, self.peak_mb)

    def wait_for(self, pattern: str) -> str:
        while not (found := re.search(pattern, self.log.read_text())):
            if self.process.returncode is not None:
                raise RuntimeError(self.log.read_text())
            time.sleep(0.01)
        return found[0]


def run(work: Path, name: str, *arguments: object) -> Cost:
    command = Command(work, name, *arguments)
    cost = command.watch()
    if command.process.returncode:
        raise RuntimeError(command.log.read_text())
    return cost


@contextmanager
def serving(work: Path, name: str, *arguments: object) -> Iterator[Command]:
    command = Command(work, name, *arguments)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(command.watch)
        try:
            yield command
        finally:
            with suppress(psutil.NoSuchProcess):
                command.process.kill()


def train(work: Path, data: Path, steps: int, *more: str) -> Cost:
    flags = "--data", data, "--output-dir", work / "runs", "--max-num-iterations", steps, *more
    splits = "any-data", "--train-split", "all", "--eval-split", "all"
    return run(work, "ns-train", *TRAINING, *flags, *splits)


def usage(work: Path, _: int) -> dict[str, Cost]:
    return {"help": run(work, "nerfdets", "--help")}


def synth(work: Path, count: int) -> dict[str, Cost]:
    return {"synth": run(work, "nerfdets", "synth", "rooms", "rooms", "--count", count)}


def detect(work: Path, count: int) -> dict[str, Cost]:
    return {"detect": run(work, "nerfdets", "detect", path_data.rooms(work, count), "--out", "found")}


def score(work: Path, count: int) -> dict[str, Cost]:
    return {"score": run(work, "nerfdets", "score", *path_data.box_files(work, count))}


def first_epoch(work: Path, count: int) -> dict[str, Cost]:
    """One small step a scan, which fills the cache with frames of the papers' size."""
    sizes = f"{DETECTOR}.images.long-side 320 {DETECTOR}.images.short-side 240"
    flags = f"{sizes} --pipeline.datamanager.sampling.source-views 2".split()
    return {"first-epoch": train(work, path_data.scans(work, count), count, *flags)}


def training_steps(work: Path, steps: int) -> dict[str, Cost]:
    """The bare steps take the same batches, which are loaded beforehand."""
    dataset, method = open_scenes(path_data.rooms(work, TRAINING_ROOMS)), NERFDETS_TINY
    hosted = train(work, dataset.path, steps)
    cache = FrameCache(work / "cache", method.detector.images, method.sampling.max_frames, ".jpg")
    batches = RoomBatches(dataset.entries, cache, dataset.classes, method.sampling, TRAINING_SEED)
    loaded = [batches[step] for step in range(steps)]
    fitter = Fitter(prepared(Detector(method.detector, dataset.classes, True), None, "auto"), method.recipe, steps)
    fitter.step(0, loaded[0])  # Or only the smaller run would pay for the first step's imports.
    start = time.perf_counter()
    for step, batch in enumerate(loaded):
        fitter.step(step, batch)
    return {"ns-train": hosted, "bare-steps": Cost(time.perf_counter() - start)}


def ns_eval(work: Path, count: int) -> dict[str, Cost]:
    """Of one run, whose data grows."""
    data, runs = work / "scored", work / "runs" / "scored"
    data.unlink(missing_ok=True)
    data.symlink_to(path_data.rooms(work, count))
    if not runs.exists():
        train(work, data, 1, "--experiment-name", runs.name)
    return {"ns-eval": run(work, "ns-eval", "--load-config", newest_run(runs) / "config.yml")}


def viewer(work: Path, count: int) -> dict[str, Cost]:
    """From the end of `detect --view`'s work to boxes in Chromium, and from a click to those of the last room.

    Chromium draws in software, which takes most of that time, so the server's processor time has rows of its own.
    """
    data, out, costs = path_data.rooms(work, count, frames=4), work / f"viewed-{count}", {}

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        start, busy = time.perf_counter(), sum(command.process.cpu_times()[:2])
        yield
        costs[name] = Cost(time.perf_counter() - start, command.peak_mb)
        costs[f"{name}-server"] = Cost(sum(command.process.cpu_times()[:2]) - busy)

    arguments = "detect", data, "--out", out, "--min-score", 0.01, "--view"
    with blank_page() as page, serving(work, "nerfdets", *arguments) as command:
        command.wait_for("Wrote the results")
        with timed("first-picture"):
            page.goto(command.wait_for(r"http://127\.0\.0\.1:\d+"))
            labels(page, ".+").first.wait_for()
        last = max(out.iterdir())
        best = json.loads((last / BOXES_FILE).read_text())["boxes"][0]
        control(page, "Scene").dispatch_event("click")  # A real click would first wait for several frames.
        (option := page.get_by_role("option", name=last.name, exact=True)).wait_for()
        with timed("scene-switch"):
            option.dispatch_event("click")
            page.get_by_text(f"{best['label']} {best['score']:.2f}", exact=True).first.wait_for()
    return costs


PATHS: dict[str, tuple[Callable[[Path, int], dict[str, Cost]], tuple[int, ...], str]] = {
    "help": (usage, (1,), "call"),
    "synth": (synth, (1, 10), "rooms"),
    "detect": (detect, (1, 10), "rooms"),
    "score": (score, (312, 3120), "rooms"),
    "first-epoch": (first_epoch, (1, 10), "scans"),
    "ns-train": (training_steps, (4, 40), "steps"),
    "ns-eval": (ns_eval, (1, 10), "rooms"),
    "viewer": (viewer, (2, 20), "rooms"),
}


def results(names: list[str], work: Path) -> Iterator[dict[str, Any]]:
    """`seconds_each` is what one more room, scan or step costs, so it leaves out the start."""
    for name in names:
        typer.echo(f"Measuring {name}", err=True)
        measure, sizes, unit = PATHS[name]
        runs = [measure(work, size) for size in sizes]
        for row in runs[0]:
            costs = [{"size": size, **asdict(costs[row])} for size, costs in zip(sizes, runs, strict=True)]
            each = (costs[1]["seconds"] - costs[0]["seconds"]) / (sizes[1] - sizes[0]) if sizes[1:] else None
            yield {"name": row, "unit": unit, "runs": costs, "seconds_each": each}


def as_table(rows: list[dict[str, Any]]) -> Table:
    table = Table("path", "sizes", "s", "peak MB", "s for one more")
    for row in rows:
        sizes, seconds, peaks = (
            ", ".join(format(cost[key], form) for cost in row["runs"] if cost[key] is not None)
            for key, form in (("size", "d"), ("seconds", ".2f"), ("peak_mb", ".0f"))
        )
        each = "" if row["seconds_each"] is None else f"{row['seconds_each']:.3f}"
        table.add_row(row["name"], f"{sizes} {row['unit']}", seconds, peaks, each)
    return table


def main(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")] = False,
    paths: Annotated[str, typer.Option(help="The paths to time, with commas between them.")] = ",".join(PATHS),
) -> None:
    if unknown := set(paths.split(",")) - set(PATHS):
        raise typer.BadParameter(f"There is no path {min(unknown)!r}. Choose from {', '.join(PATHS)}.")
    with TemporaryDirectory() as work:
        rows = list(results(list(dict.fromkeys(paths.split(","))), Path(work)))
    print(json.dumps({"paths": rows})) if as_json else rich.print(as_table(rows))


if __name__ == "__main__":
    typer.run(main)
