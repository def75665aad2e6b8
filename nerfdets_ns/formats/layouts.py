"""Recognises a data set's layout and lists its rooms."""

import os
from pathlib import Path
from typing import Literal

from nerfdets_ns.dataset import RoomDataset
from nerfdets_ns.formats.arkitscenes import find_arkitscenes
from nerfdets_ns.formats.captures import find_captures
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
    # Links are kept, since the split lists and labels may lie beside the link and not beside its target.
    path = Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111
    chosen = [_LAYOUTS[layout]] if layout else _LAYOUTS.values()
    problems: list[str] = []
    with accessing(path):
        if path.name == "transforms.json" and path.is_file():
            path = path.parent
        if not path.is_dir():
            cause = "this is a file" if path.exists() else "there is no such folder"
            raise DataError(f"{path}: {cause}. Give a data set's root, or one scene's folder.")
        for find, _ in chosen:
            if dataset := find(path):
                if dataset.entries:
                    return dataset
                problems += dataset.problems
    if problems:
        raise DataError(f"{path}: no scene is complete enough to read. {' '.join(problems)}")
    raise DataError(f"{path}: no scene was found. Expected {', or '.join(expected for _, expected in chosen)}.")
