"""What `reconstruct` writes for an object and `score` reads: new views, a surface, and which views were which."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from nerfdets_ns.formats.boxes import BOXES_FILE
from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.reading import find_file, read_json

IMAGES_FOLDER = "images"
MESH_FILE = "mesh.ply"
SPLATS_FILE = "splats.ply"
POINTS_FILE = "pcd.ply"
"""What a submission to the challenge has in place of a mesh."""
VIEWS_FILE = "views.json"


@dataclass(frozen=True, kw_only=True)
class ViewNames:
    version: Literal[1] = 1
    inputs: list[str]
    targets: list[str]


def holds_reconstructions(results: Path) -> bool:
    """Whether `reconstruct` wrote to this folder and `detect` did not. A capture may be of an object or of a room."""
    return any(results.glob(f"*/{VIEWS_FILE}")) and not any(results.glob(f"*/{BOXES_FILE}"))


def image_path(folder: Path, name: str) -> Path:
    return folder / IMAGES_FOLDER / f"{name}.png"


def find_surface(folder: Path) -> Path | None:
    return find_file([folder], MESH_FILE, POINTS_FILE)


def write_view_names(folder: Path, inputs: Sequence[str], targets: Sequence[str]) -> None:
    document = asdict(ViewNames(inputs=list(inputs), targets=list(targets)))
    with atomic_path(folder / VIEWS_FILE) as partial:
        partial.write_text(json.dumps(document, indent=1), encoding="utf-8")


def read_view_names(folder: Path) -> ViewNames | None:
    """None for a submission, which does not say."""
    path = folder / VIEWS_FILE
    return read_json(path, ViewNames, "Run `nerfdets reconstruct` again.") if path.is_file() else None
