"""boxes.csv: the boxes of boxes.json, a row each, for spreadsheets."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nerfdets_ns.formats.files import atomic_path

TABLE_FILE = "boxes.csv"
_AXES = {"center": "xyz", "size": "xyz", "rotation": "wxyz"}
_COLUMNS = (
    *("scene", "label", "score", "center_x", "center_y", "center_z", "size_x", "size_y", "size_z"),
    *("yaw", "rotation_w", "rotation_x", "rotation_y", "rotation_z"),
)
_BEFORE_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=\s*[-=+@])|^(?=[\t\r])")
"""Where Excel's separator is the semicolon, it ignores our quotes, and a cell can start within a name."""
_NUMBER_OR_DATE = re.compile(r"[\s(.$]*\d[-+\d\s.,:/%)eE]*")
_PLAIN_INTEGER = re.compile(r"0|[1-9]\d{0,10}")
"""Such as the id of an ARKitScenes video. A spreadsheet shows it and saves it unchanged."""


def write_box_table(
    path: Path, scene: str, records: Sequence[Mapping[str, Any]], crops: Sequence[str] | None = None
) -> None:
    """`records` are as boxes.json lists them. `crops`, one for each, make a last column."""
    rows = [{"scene": _as_text(scene), **_cells(record)} for record in records]
    if crops is not None:
        # A cell that starts with a dash is a formula. Unlike an apostrophe, a space can be pasted into a shell.
        rows = [row | {"crop": f" {crop}"} for row, crop in zip(rows, crops, strict=True)]
    # Without the byte-order mark, Excel reads the system's code page.
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        table = csv.DictWriter(file, _COLUMNS if crops is None else (*_COLUMNS, "crop"), quoting=csv.QUOTE_NONNUMERIC)
        table.writeheader()
        table.writerows(rows)


def _cells(record: Mapping[str, Any]) -> dict[str, str | float]:
    numbers = {key: record[key] for key in ("score", "yaw") if key in record}
    for key in _AXES.keys() & record.keys():
        numbers |= {f"{key}_{axis}": value for axis, value in zip(_AXES[key], record[key], strict=True)}
    return {"label": _as_text(record["label"]), **{key: round(value, 6) for key, value in numbers.items()}}


def _as_text(name: str) -> str:
    """With an apostrophe first, where a spreadsheet would run the name or rewrite it."""
    rewritten = _NUMBER_OR_DATE.fullmatch(name) and not _PLAIN_INTEGER.fullmatch(name)
    return f"'{name}" if rewritten else _BEFORE_FORMULA.sub("'", name)
