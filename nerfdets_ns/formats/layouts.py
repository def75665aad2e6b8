"""Recognises a data set's layout and lists its rooms or objects."""

import os
from pathlib import Path
from typing import Literal

from nerfdets_ns.dataset import Dataset, ObjectEntry, RoomDataset
from nerfdets_ns.formats.arkitscenes import find_arkitscenes
from nerfdets_ns.formats.boxes import BOXES_FILE
from nerfdets_ns.formats.captures import TRANSFORMS_FILE, find_captures
from nerfdets_ns.formats.object_captures import as_objects
from nerfdets_ns.formats.object_renders import TEST_TRANSFORMS_FILE
from nerfdets_ns.formats.omniobject3d import find_objects, shows_objects
from nerfdets_ns.formats.reading import accessing
from nerfdets_ns.formats.scannet import find_scannet
from nerfdets_ns.messages import DataError

Layout = Literal["scannetv2", "arkitscenes", "captures"]

_LAYOUTS = {
    "scannetv2": (
        find_scannet,
        "ScanNet (scans/<id>/ with <id>.sens or with color/, pose/ and intrinsic/; or posed_images/<id>/)",
    ),
    "arkitscenes": (find_arkitscenes, "ARKitScenes (3dod/Training/<video>/<video>_frames/, unpacked)"),
    "captures": (find_captures, "captures (a folder with transforms.json, or a folder of such folders)"),
}


def open_scenes(path: Path, layout: Layout | None = None) -> RoomDataset:
    """The rooms under a data set's root, one of its inner folders, or one scene's folder. There is at least one."""
    path = _folder(path)
    chosen = [_LAYOUTS[layout]] if layout else _LAYOUTS.values()
    problems: list[str] = []
    with accessing(path):
        for find, _ in chosen:
            if dataset := find(path):
                if dataset.layout == "captures" and shows_objects(path):
                    break
                if dataset.entries:
                    return dataset
                problems += dataset.problems
        if shows_objects(path):
            raise DataError(
                f"{path} holds objects, not rooms. Use `ns-train sparse-pixelnerf` or `nerfdets reconstruct` on it."
            )
    if problems:
        raise DataError(f"{path}: no scene is complete enough to read. {' '.join(problems)}")
    raise DataError(f"{path}: no scene was found. Expected {', or '.join(expected for _, expected in chosen)}.")


def holds_objects(path: Path) -> bool:
    """Whether the data is for `open_objects` rather than `open_scenes`. It looks no further than the first scene."""
    try:
        with accessing(path):
            return shows_objects(_folder(path))
    except DataError:
        return False


def open_objects(path: Path, *, captures: bool = False) -> Dataset[ObjectEntry]:
    """The objects under a download's root, one of its inner folders, or one object's folder. There is at least one.

    With `captures`, those are objects too, unless all of them have boxes. Training cannot use them.
    """
    path = _folder(path)
    with accessing(path):
        found = (find(path) for find, _ in _LAYOUTS.values())
        if not shows_objects(path) and (rooms := next(filter(None, found), None)):
            refusal = f"{path} holds rooms, not objects. Use `ns-train nerfdets` or `nerfdets detect` on it."
            if rooms.layout != "captures":
                raise DataError(refusal)
            if not captures or (rooms.classes and all(entry.labelled for entry in rooms.entries)):
                raise DataError(
                    f"{refusal} If it is a capture of an object, `nerfdets reconstruct` takes it without {BOXES_FILE}."
                )
            return as_objects(rooms)
        dataset = find_objects(path)
    if dataset.entries:
        return dataset
    if dataset.problems:
        raise DataError(f"{path}: no object is complete enough to read. {' '.join(dataset.problems)}")
    raise DataError(
        f"{path}: no object was found. Expected OmniObject3D, unpacked: <object>/render/ with {TRANSFORMS_FILE} and "
        f"images/, or <object>/ with {TRANSFORMS_FILE} and 000.png"
        + (f", or {_LAYOUTS['captures'][1]}." if captures else ".")
    )


def _folder(path: Path) -> Path:
    # Links are kept, since the split lists and labels may lie beside the link and not beside its target.
    path = Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111
    with accessing(path):
        if path.name in (TRANSFORMS_FILE, TEST_TRANSFORMS_FILE) and path.is_file():
            return path.parent
        if not path.is_dir():
            cause = "this is a file" if path.exists() else "there is no such folder"
            raise DataError(f"{path}: {cause}. Give a data set's root, or one scene's folder.")
    return path
