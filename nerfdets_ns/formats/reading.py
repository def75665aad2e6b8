"""Reading the files of a data set, with every failure turned into a DataError that names the file."""

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unicodedata import normalize

import numpy as np
from jaxtyping import Float

from nerfdets_ns.formats.limits import MAX_TEXT_BYTES, require_at_most
from nerfdets_ns.messages import DataError

FETCH_AGAIN = "Copy or download it again."


@contextmanager
def accessing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise DataError(f"{error.filename or path}: {cause}. Check the path and its permissions.") from error


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """For other libraries' parsers, which meet a damaged file with any exception at all."""
    try:
        with accessing(path):
            yield
    except DataError:
        raise
    except Exception as error:
        raise DataError(f"{path}: this is not {kind} ({type(error).__name__}: {error}). {FETCH_AGAIN}") from error


def read_bytes(path: Path) -> bytes:
    with accessing(path):
        return path.read_bytes()


def read_text(path: Path) -> str:
    with accessing(path):
        require_at_most(path.stat().st_size, MAX_TEXT_BYTES, "bytes of text", path)
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: byte {error.start} is not UTF-8 text. Save the file as UTF-8.") from error


def read_json[Schema](path: Path, schema: type[Schema], remedy: str = FETCH_AGAIN) -> Schema:
    """The file's content, checked against a dataclass. Keys that the dataclass lacks are ignored."""
    import msgspec

    data = read_text(path).encode()
    try:
        return msgspec.json.decode(data, type=schema)
    except (msgspec.DecodeError, RecursionError) as error:
        cause = re.sub(r"\(byte (\d+)\)", lambda at: _line_at(data, int(at[1])), str(error))
        raise DataError(f"{path}: {cause}. {remedy}") from error


def read_columns(path: Path, *columns: str) -> list[list[str]]:
    """The named columns of a table with a header, row by row, trimmed and in lower case."""
    text = read_text(path).lower().strip()
    delimiter = max("\t,;", key=text.partition("\n")[0].count)  # A spreadsheet may have saved it with another.
    with parsing(path, "a table"):
        rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text, ""), delimiter=delimiter)]
    header, *rows = [row for row in rows if any(row)] or [[]]
    if not set(columns) <= set(header):
        raise DataError(f"{path}: the first line must name the columns {' and '.join(columns)}. {FETCH_AGAIN}")
    places = [header.index(column) for column in columns]
    return [[row[place] if place < len(row) else "" for place in places] for row in rows]


def parse_numbers(text: str, count: int, source: str | Path) -> Float[np.ndarray, " count"]:
    """Exactly `count` numbers between white space. They need not be finite."""
    try:
        numbers = np.array([float(word) for word in text.split()])
    except ValueError as error:
        raise DataError(f"{source}: {error}. Expected {count} numbers between spaces. {FETCH_AGAIN}") from error
    if len(numbers) != count:
        raise DataError(f"{source}: expected {count} numbers but found {len(numbers)}. {FETCH_AGAIN}")
    return numbers


def read_matrix(path: Path) -> Float[np.ndarray, "4 4"]:
    return parse_numbers(read_text(path), 16, path).reshape(4, 4)


def names_in(folder: Path) -> list[str]:
    """What a folder holds, sorted, less hidden files such as .DS_Store. An absent folder holds nothing."""
    with accessing(folder):
        names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208  (Paths are ten times slower.)
    return sorted(name for name in names if not name.startswith("."))


def loosely(name: str) -> str:
    """Windows and macOS ignore letter case, and macOS stores accents apart from their letters."""
    return normalize("NFC", name).casefold()


def subfolders(folder: Path) -> list[Path]:
    """Those that can be entered, which leaves out such as lost+found."""
    paths = (folder / name for name in names_in(folder))
    return [path for path in paths if os.access(path, os.R_OK | os.X_OK) and path.is_dir()]


def numbered_files(folder: Path, suffixes: str) -> dict[float, Path]:
    """The files whose stems end in a number, in that number's order. `suffixes` is a pattern such as "jpg|png"."""
    pattern = re.compile(rf"(?:.*[_-])?([0-9]+(?:\.[0-9]+)?)\.(?:{suffixes})", re.IGNORECASE)
    matches = filter(None, map(pattern.fullmatch, names_in(folder)))
    return {number: folder / name for number, name in sorted((float(match[1]), match[0]) for match in matches)}


def upwards(folder: Path, levels: int) -> list[Path]:
    """A folder and those above it, nearest first: by the path as given, then by where its links lead."""
    return list(dict.fromkeys(up for path in (folder, folder.resolve()) for up in [path, *path.parents][: levels + 1]))


def find_file(folders: Sequence[Path], *names: str) -> Path | None:
    """The first of `names` in the first of `folders` that holds any."""
    return next((folder / name for folder in folders for name in names if (folder / name).is_file()), None)


def such_as(names: Sequence[str]) -> str:
    """A few of the names, for a message."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _line_at(data: bytes, offset: int) -> str:
    line = data.count(b"\n", 0, offset) + 1
    return f"in line {line}, at `{data[offset : offset + 12].decode(errors='replace').strip()}`"
