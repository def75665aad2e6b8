"""Sweet Home 3D's furniture libraries."""

import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from nerfdets_ns.synthetic.assets import Z_UP_FROM_Y_UP, load_parts
from nerfdets_ns.synthetic.models import Model


@dataclass(frozen=True)
class Piece:
    archive: Path
    entry: dict[str, str]
    """Its lines in the library's catalogue."""

    @property
    def id(self) -> str:
        return self.entry.get("id", "")

    @property
    def category(self) -> str:
        return self.entry.get("category", "")

    @property
    def size(self) -> tuple[float, float, float]:
        """In metres. The mesh itself may be in any unit."""
        width, depth, height = (float(self.entry[key]) / 100 for key in ("width", "depth", "height"))
        return width, depth, height

    def parts(self) -> list[tuple[Model, bool]]:
        """With z up and the front towards -y, and whether each is glass."""
        model = PurePosixPath(self.entry["model"].lstrip("/"))
        with zipfile.ZipFile(self.archive) as archive:
            beside = [name for name in archive.namelist() if PurePosixPath(name).parent == model.parent]
            contents = {PurePosixPath(name).name: archive.read(name) for name in beside}
        turn = np.array(self.entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split(), float).reshape(3, 3)
        parts = load_parts(self.archive / model, contents)
        return [(part.transformed(Z_UP_FROM_Y_UP @ turn), is_glass) for part, is_glass in parts]


def read_pieces(path: Path) -> list[Piece]:
    entries: dict[str, dict[str, str]] = defaultdict(dict)
    with zipfile.ZipFile(path) as archive:
        text = archive.read("PluginFurnitureCatalog.properties").decode("latin-1")
    for key, number, value in re.findall(r"^(\w+)#(\d+)=(.*?)\s*$", text, re.MULTILINE):
        entries[number][key] = value
    return [Piece(path, entry) for entry in entries.values()]
