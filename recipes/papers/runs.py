"""Training a row through Nerfstudio's own commands. Whatever is done already is kept, and the rest resumes."""

import json
import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from nerfdets_ns.data.workers import usable_cores
from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.runs import CONFIG_FILE
from nerfdets_ns.messages import DataError
from recipes.papers.rows import Row

log = logging.getLogger("nerfdets_ns.recipes")
Scores = dict[str, float]
QUIET = "--steps-per-eval-batch 0 --steps-per-eval-image 0 --steps-per-eval-all-images 0 --steps-per-save 100"
"""For runs that are compared by their time."""


@dataclass(frozen=True)
class Run:
    row: Row
    work: Path
    flags: Sequence[str]
    """All of them, the row's own included."""

    @property
    def folder(self) -> Path:
        return self.work / self.row.name / self.row.method / "run"

    @property
    def cpu_seconds(self) -> float:
        """Of all the attempts at training, with their start-up."""
        file = self.folder / "cpu_seconds.txt"
        return sum(map(float, file.read_text().split())) if file.exists() else 0.0

    def train(self, *, one_thread: bool = False) -> None:
        """With `one_thread`, others run beside it, so its output goes to a file."""
        place = ["--output-dir", str(self.work), "--experiment-name", self.row.name, "--timestamp", "run"]
        arguments = [self.row.method, *place, "--resume", "True", "--vis", "tensorboard", *self.flags]
        done = self.folder / "trained_with.txt"
        if done.exists() and done.read_text() == shlex.join(self.flags):
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        self._nerfstudio("train", arguments, self.folder / "log.txt" if one_thread else None)
        done.write_text(shlex.join(self.flags))

    def ns_eval(self) -> Scores:
        file = self.folder / "output.json"
        if not file.exists():
            self._nerfstudio("eval", ["--load-config", str(self.folder / CONFIG_FILE), "--output-path", str(file)])
        return json.loads(file.read_text())["results"]

    def stored(self, name: str) -> Scores | None:
        file = self.folder / f"{name}.json"
        return json.loads(file.read_text()) if file.exists() else None

    def store(self, name: str, scores: Scores) -> Scores:
        with atomic_path(self.folder / f"{name}.json") as partial:
            partial.write_text(json.dumps(scores))
        return scores

    def _nerfstudio(self, command: str, arguments: list[str], output: Path | None = None) -> None:
        log.info("%s: ns-%s%s", self.row.name, command, f", with its output in {output}" if output else "")
        settings = {"PYTHONWARNINGS": "ignore::FutureWarning"} | ({"OMP_NUM_THREADS": "1"} if output else {})
        with output.open("a") if output else nullcontext() as file:
            program = [sys.executable, "-m", f"nerfstudio.scripts.{command}", *arguments]
            process = subprocess.Popen(program, stdout=file, stderr=file, env=os.environ | settings)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if command == "train":
            with (self.folder / "cpu_seconds.txt").open("a") as times:
                print(usage.ru_utime + usage.ru_stime, file=times)
        if process.returncode:
            raise DataError(
                f"ns-{command} did not finish {self.row.name}. See {output or 'above'}, and run this again."
            )


def require_same_data(work: Path, description: str) -> None:
    """A run names its data's folder, and so does not notice when that is filled from other sources."""
    record = work / "data.txt"
    if not record.exists():
        with atomic_path(record) as partial:
            partial.write_text(description)
    elif record.read_text() != description:
        raise DataError(f"{work} holds runs on {record.read_text()}. Choose another --work for {description}.")


def train_side_by_side(runs: Sequence[Run]) -> None:
    """Small networks gain little from a second core."""
    pool = ThreadPoolExecutor(usable_cores())
    try:
        list(pool.map(lambda run: run.train(one_thread=True), runs))
    finally:
        pool.shutdown(cancel_futures=True)
