"""`RUN/best/`: the weights that scored best during training, as a run's folder of its own."""

import json
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.reading import read_json
from nerfdets_ns.messages import DataError

FOLDER, FILE = "best", "score.json"


@dataclass(frozen=True)
class Best:
    step: int
    score: float
    scenes: list[str]
    """Scores compare only on the same scenes."""
    version: int = 1

    def write(self, run: Path) -> None:
        with atomic_path(run / FOLDER / FILE) as partial:
            partial.write_text(json.dumps(asdict(self)))


def inherit_best(earlier_run: Path, run: Path, steps_done: int, scenes: list[str]) -> Best | None:
    """A resumed run has the best of the steps that it goes on from."""
    with suppress(DataError):
        best = read_json(earlier_run / FOLDER / FILE, Best)
        if best.step < steps_done and best.scenes == scenes:
            if earlier_run != run:
                shutil.copytree(earlier_run / FOLDER, run / FOLDER, dirs_exist_ok=True)
            return best
    return None
