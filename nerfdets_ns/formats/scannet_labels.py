"""ScanNet's 18 detection classes, and the boxes that its annotated meshes imply."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from nerfdets_ns.formats.reading import FETCH_AGAIN, parsing, read_columns, read_json, such_as
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.messages import DataError

LABEL_TABLE = "scannetv2-labels.combined.tsv"
NYU40_IDS = {
    "cabinet": 3,
    "bed": 4,
    "chair": 5,
    "sofa": 6,
    "table": 7,
    "door": 8,
    "window": 9,
    "bookshelf": 10,
    "picture": 11,
    "counter": 12,
    "desk": 14,
    "curtain": 16,
    "refrigerator": 24,
    "showercurtrain": 28,  # Spelt as in the published tables and checkpoints.
    "toilet": 33,
    "sink": 34,
    "bathtub": 36,
    "garbagebin": 39,  # NYU40 calls it otherfurniture.
}
CLASSES = tuple(NYU40_IDS)
CLASS_OF_NYU40: dict[float, str] = {number: name for name, number in NYU40_IDS.items()}


class MeshLabels(NamedTuple):
    """The files that a scan's boxes are made from."""

    mesh: Path
    segments: Path
    aggregation: Path
    table: Path


@dataclass
class _Segments:
    segIndices: list[int]


@dataclass
class _Object:
    segments: list[int]
    label: str


@dataclass
class _Aggregation:
    segGroups: list[_Object]


def class_boxes(rows: Float[np.ndarray, "box 6"], names: Sequence[str | None], source: Path) -> Boxes:
    """Boxes from rows of centre and size, less those whose name is not one of the classes."""
    rows = rows[[name in CLASSES for name in names]]
    if not np.isfinite(rows).all() or (rows[:, 3:] < 0).any():
        raise DataError(f"{source}: a box has a negative size or a number that is not finite. {FETCH_AGAIN}")
    return Boxes.of(rows[:, :3], rows[:, 3:], [CLASSES.index(name) for name in names if name in CLASSES])


def read_label_table(path: Path) -> dict[str, str | None]:
    """The class, if any, of each name that the annotators used."""
    rows = read_columns(path, "raw_category", "nyu40id")
    with parsing(path, "a label table with numbers in the column nyu40id"):
        return {name: CLASS_OF_NYU40.get(float(number or 0)) for name, number in rows}


def read_mesh_boxes(files: MeshLabels, alignment: Float[np.ndarray, "4 4"]) -> tuple[Boxes, list[str]]:
    """The box round each object's vertices in the axis-aligned world, and any problems."""
    vertices = _read_vertices(files.mesh) @ alignment[:3, :3].T + alignment[:3, 3]
    segments = read_json(files.segments, _Segments).segIndices
    objects = read_json(files.aggregation, _Aggregation).segGroups
    if len(segments) != len(vertices):
        raise DataError(
            f"{files.segments}: it covers {len(segments)} vertices, but {files.mesh.name} has {len(vertices)}. "
            "Download both again: a mesh that another program has saved no longer matches."
        )
    # A segment that two objects name goes to the later one.
    owner_of = {segment: index for index, item in enumerate(objects) for segment in item.segments}
    distinct, place = np.unique(segments, return_inverse=True)
    owner = np.array([owner_of.get(segment, -1) for segment in distinct.tolist()], dtype=int)[place]
    order = np.argsort(owner)[np.count_nonzero(owner < 0) :]
    owners, starts = np.unique(owner[order], return_index=True)
    low, high = (extreme.reduceat(vertices[order], starts) for extreme in (np.minimum, np.maximum))

    table = read_label_table(files.table)
    names = [objects[index].label.strip().lower() for index in owners]
    boxes = class_boxes(np.hstack([(low + high) / 2, high - low]), [table.get(name) for name in names], files.mesh)
    unknown = sorted(set(names) - set(table))
    return boxes, [f"Objects whose label {files.table.name} lacks get no box: {such_as(unknown)}."] if unknown else []


def _read_vertices(path: Path) -> Float[np.ndarray, "vertex 3"]:
    """In the file's order, which the segments refer to."""
    from trimesh.exchange.ply import load_ply

    with parsing(path, "a whole PLY mesh"), path.open("rb") as file:
        return np.array(load_ply(file, fix_texture=False, skip_materials=True)["vertices"], dtype=np.float64)
