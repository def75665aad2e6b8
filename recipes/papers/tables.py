"""Our scores beside the published ones, as Markdown."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple


class Line(NamedTuple):
    name: str
    scores: Mapping[str, float]
    published: Sequence[float] | None
    note: str = ""


def comparison(lines: Iterable[Line], titles: Mapping[str, str], note_title: str = "") -> str:
    """A cell holds our score, and in brackets the paper's."""
    table = [["ours (published)", *titles.values(), *filter(None, [note_title])]]
    for line in lines:
        cells = [line.name]
        for index, key in enumerate(titles):
            form, factor = ".4f" if key.startswith("chamfer") else ".2f", 100 if "AP_" in key else 1
            ours = format(factor * line.scores[key], form) if key in line.scores else "-"
            cells.append(f"{ours} ({line.published[index]:{form}})" if line.published else ours)
        table.append(cells + [line.note] * bool(note_title))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in table)
