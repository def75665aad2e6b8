"""The meshes and textures that furnish rooms: Sweet Home 3D libraries, and folders of `<class>/<mesh>`."""

import configparser
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from jaxtyping import Float

from nerfdets_ns.formats.aliases import canonical_name
from nerfdets_ns.formats.images import decode_color
from nerfdets_ns.messages import DataError
from nerfdets_ns.synthetic.assets import SUFFIXES, Z_UP_FROM_Y_UP, load_parts
from nerfdets_ns.synthetic.materials import Material
from nerfdets_ns.synthetic.meshes import Mesh, merge, rotation
from nerfdets_ns.synthetic.models import BLANK, Model, Picture, face_normals
from nerfdets_ns.synthetic.sweet_home import Piece, read_pieces

Side = Literal["train", "val"]
PICTURE_PIXELS = 256
LIBRARY_NAMES = {"Blend Swap CC-0": "cc0", "Blend Swap CC-BY": "ccby", "Kator Legaz": "kator", "Scopia": "scopia"}
CREASE_COSINE = 0.8
FRONT_TO_Y = rotation(np.pi) @ Z_UP_FROM_Y_UP
"""Files have y up and the front towards +z. Our pieces have z up and their back to -y."""


@dataclass(frozen=True)
class Asset:
    name: str
    load: Callable[[], Mesh]
    """In metres, standing on z = 0 about the z axis. It reads the file once."""
    size: tuple[float, float, float] | None = None
    """Where it is known without reading the mesh."""


@dataclass(frozen=True)
class Library:
    """What one side of the split may use."""

    side: Side | None
    assets: dict[str, list[Asset]]
    """By class, or by the kind of clutter."""
    textures: dict[str, list[Picture]]


@cache
def open_library(folder: Path, side: Side | None = None) -> Library:
    """About one model in four is for validation, and no side means all. Textures serve both sides."""
    found = sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("._"))
    archives = [path for path in found if path.suffix.lower() == ".sh3f"]
    meshes = [path for path in found if path.suffix.lower() in SUFFIXES and path.parent != folder]
    assets, textures = defaultdict(list), defaultdict(list)
    for archive in archives:
        try:
            _add_archive(archive, side, assets, textures)
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise DataError(f"{archive}: this is not a Sweet Home 3D furniture library. Remove it.") from error
    for path in meshes:
        relative = path.relative_to(folder)
        if side in (None, "train" if zlib.crc32(relative.name.encode(errors="replace")) % 4 else "val"):
            assets[canonical_name(relative.parts[0])].append(
                Asset(relative.as_posix(), cache(partial(_from_file, path)))
            )
    if not assets:
        raise DataError(
            f"{folder}: found no furniture here. Give the folder of sweethome3d-furniture's .sh3f files, or one that "
            f"holds <class>/<mesh> files ({', '.join(SUFFIXES)})."
        )
    return Library(side, dict(assets), dict(textures))


@cache
def catalogue() -> configparser.ConfigParser:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(files("nerfdets_ns.synthetic.furnished").joinpath("catalogue.ini").read_text("utf-8"))
    return parser


def _add_archive(
    path: Path, side: Side | None, assets: dict[str, list[Asset]], textures: dict[str, list[Picture]]
) -> None:
    by_name = {_short_name(piece.id): piece for piece in read_pieces(path)}
    with zipfile.ZipFile(path) as archive:
        members = set(archive.namelist())
        for kind, section in catalogue().items():
            listed = " ".join(section.get(one, "") for one in ("train", "val") if side in (None, one))
            for name in (name for name in listed.split() if name in by_name):
                assets[kind].append(Asset(name, cache(partial(_from_piece, by_name[name])), by_name[name].size))
            for name in (name for name in section.get("textures", "").split() if name in members):
                textures[kind].append(square(decode_color(archive.read(name), path)))


def _short_name(identifier: str) -> str:
    library, _, name = identifier.partition("#")
    return f"{LIBRARY_NAMES.get(library, library)}#{name}"


def _from_piece(piece: Piece) -> Mesh:
    return _as_mesh(piece.parts(), rotation(np.pi), piece.size)


def _from_file(path: Path) -> Mesh:
    return _as_mesh(load_parts(path), FRONT_TO_Y, None)


def _as_mesh(
    parts: list[tuple[Model, bool]], turn: Float[np.ndarray, "3 3"], size: tuple[float, float, float] | None
) -> Mesh:
    turned = [part.transformed(turn) for part, _ in parts]
    corners = np.concatenate([part.positions.reshape(-1, 3) for part in turned])
    low, high = corners.min(0), corners.max(0)
    scale = np.ones(3) if size is None else size / (high - low).clip(min=1e-9)
    foot = [*(low + high)[:2] / 2, low[2]]
    meshes = []
    for part, (_, is_glass) in zip(turned, parts, strict=True):
        positions = ((part.positions - foot) * scale).astype(np.float32)
        red, green, blue = part.colors.mean((0, 1)).tolist()
        picture = part.pictures[0] if part.pictures[0] is BLANK else square(part.pictures[0])
        material = Material((0, 0, 0), (red, green, blue), picture=picture, gloss=float(is_glass), clear=is_glass)
        uv = part.uv.astype(np.float32)
        meshes.append(Mesh(positions, _smooth_normals(positions), uv, np.zeros(len(uv), int), (material,)))
    return merge(meshes)


def _smooth_normals(positions: Float[np.ndarray, "triangle corner 3"]) -> Float[np.ndarray, "triangle corner 3"]:
    """The mean over the triangles that meet at a corner, except across a crease."""
    faces = face_normals(positions)
    keys = (positions.reshape(-1, 3) * 1e4).round().astype(np.int64) @ [1, 1 << 20, 1 << 40]
    _, vertex = np.unique(keys, return_inverse=True)
    sums = np.stack([np.bincount(vertex, axis.repeat(3)) for axis in faces.T], axis=-1)[vertex].reshape(-1, 3, 3)
    smooth, flat = (vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-20) for vectors in (sums, faces))
    is_smooth = (smooth * flat[:, None]).sum(-1, keepdims=True) > CREASE_COSINE
    return np.where(is_smooth, smooth, flat[:, None]).astype(np.float32)


def square(picture: Picture) -> Picture:
    return cv2.resize(picture, (PICTURE_PIXELS, PICTURE_PIXELS), interpolation=cv2.INTER_AREA)
