"""Scores as a table for the terminal."""

import re
from collections.abc import Mapping

from rich import box
from rich.table import Table
from rich.text import Text

from nerfdets_ns.metrics.boxes import THRESHOLDS


def box_table(scores: Mapping[str, float]) -> Table:
    """Per cent by class, laid out as table 2 of NeRF-DetS."""
    columns = [f"{metric}_{threshold:.2f}" for threshold in THRESHOLDS for metric in ("AP", "AR")]
    field = {"psnr": "PSNR {:.2f} dB", "depth_error": "depth error {:.3f} m"}
    caption = ", ".join(form.format(scores[name]) for name, form in field.items() if name in scores)
    table = Table("class", box=box.SIMPLE, caption=caption and f"Field: {caption}", show_footer=True)
    table.columns[0].footer = "mean"
    for column in columns:
        mean = scores.get(f"m{column}")
        table.add_column(column.replace("_0", "@"), "-" if mean is None else f"{100 * mean:.2f}", justify="right")
    suffix = f"_{columns[0]}"
    for name in (key.removesuffix(suffix) for key in scores if key.endswith(suffix)):
        table.add_row(Text(name), *(f"{100 * scores[f'{name}_{column}']:.2f}" for column in columns))
    return table


def object_table(scores: Mapping[str, float]) -> Table:
    """By number of input views, as in the challenge report's tables."""
    columns = {"psnr": "PSNR", "ssim": "SSIM", "chamfer": "Chamfer", "chamfer_unclipped": "unclipped"}
    table = Table(box=box.SIMPLE)
    for heading in ("input views", *columns.values()):
        table.add_column(heading, justify="right")
    counts = sorted({int(found[1]) for key in scores if (found := re.search(r"_(\d+)view$", key))})
    for name, suffix in [*((str(count), f"_{count}view") for count in counts), ("all", "")]:
        values = [(scores.get(key + suffix), 3 if key == "psnr" else 4) for key in columns]
        table.add_row(name, *("-" if value is None else f"{value:.{digits}f}" for value, digits in values))
    return table
