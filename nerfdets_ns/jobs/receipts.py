"""What lets a job that is run again skip the scenes that it has finished."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.fingerprints import digest, fingerprint

FILE, VERSION = ".done.json", 1


@dataclass(frozen=True)
class Receipt:
    """It holds while the program, the settings, the sources and the results are all as they were."""

    folder: Path
    job: str

    @staticmethod
    def of(folder: Path, sources: Sequence[Path], settings: object) -> "Receipt":
        return Receipt(
            folder, digest((_program(), [str(one.resolve()) for one in sources], fingerprint(sources), settings))
        )

    def holds(self) -> bool:
        return (self.folder / FILE).is_file() and (self.folder / FILE).read_bytes() == self._content()

    @contextmanager
    def written(self) -> Iterator[None]:
        """Once the block has written the results."""
        (self.folder / FILE).unlink(missing_ok=True)
        yield
        with atomic_path(self.folder / FILE) as partial:
            partial.write_bytes(self._content())

    def _content(self) -> bytes:
        results = [path for path in self.folder.iterdir() if not path.name.startswith(".")]
        return json.dumps({"version": VERSION, "job": self.job, "results": fingerprint(results)}).encode()


@cache
def _program() -> str:
    return fingerprint(list(Path(__file__).parents[1].rglob("*.py")))
