"""Short names that change whenever some files do, by their names, sizes and dates."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from nerfdets_ns.formats.captures import TRANSFORMS_FILE

_PATH_ELSEWHERE = re.compile(rb'_path"\s*:\s*("(?:\.[/\\]+)?(?:\.\.|\\?/|\w:)[^"]*")')


def fingerprint(sources: Sequence[Path]) -> str:
    """Of files, of all under folders and their links, and of the files elsewhere that a transforms.json names."""
    files = {file for source in sources for file in _files(str(source), set())}
    files.update([named for file in files if file.endswith(TRANSFORMS_FILE) for named in _named_elsewhere(Path(file))])
    described = []
    for file in sorted(files):
        with suppress(OSError, ValueError):
            status = os.stat(file)  # noqa: PTH116  (Paths are several times slower.)
            described.append((file.rpartition(os.sep)[2], status.st_size, status.st_mtime_ns))
    return digest(described)


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]


def _files(source: str, entered: set[str]) -> Iterator[str]:
    if os.path.isfile(source):  # noqa: PTH113
        yield source
    for folder, inner, names in os.walk(source, followlinks=True):
        if (real := os.path.realpath(folder)) in entered:
            inner.clear()
        else:
            entered.add(real)
            inner.sort()
            yield from (f"{folder}{os.sep}{name}" for name in names)


def _named_elsewhere(transforms: Path) -> Iterator[str]:
    with suppress(OSError, ValueError):  # The reader reports a faulty file.
        for quoted in _PATH_ELSEWHERE.findall(transforms.read_bytes()):
            yield str(transforms.parent / json.loads(quoted).replace("\\", "/"))
