"""Finds the objects of OmniObject3D's rendered releases and of its challenge, and splits them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import partial
from pathlib import Path

from nerfdets_ns.dataset import Dataset, ObjectEntry, Split
from nerfdets_ns.formats.captures import TRANSFORMS_FILE
from nerfdets_ns.formats.findings import Finding, summarise
from nerfdets_ns.formats.object_renders import IMAGE_SUFFIXES, TEST_TRANSFORMS_FILE, image_folder, read_object
from nerfdets_ns.formats.reading import subfolders, such_as

VAL_PER_CATEGORY = 3
FREE_LEVELS = 2
"""How many folders of unknown name the search goes through: a category's and an object's."""

_OBJECT_ID = re.compile(r"(.+)_\d{3,}")
_CHALLENGE_ID = re.compile(r"obj_\d+")
_LEADS_TO_RENDERS = re.compile(r"blender_renders.*|img|raw|train|test")
_HAS_NO_RENDERS = re.compile(r"raw_scans|point_clouds|gt_pcds|videos.*|camera|__MACOSX|scans|posed_images|scene\d+_\d+")


class _Release(Enum):
    """In order of preference."""

    VIEWS_100 = "the 100-view release"
    VIEWS_24 = "the 24-view release"
    CHALLENGE = "the challenge's inputs"
    CHALLENGE_TRUTH = "the challenge's truth"


@dataclass(frozen=True)
class _Found:
    folder: Path
    render: Path
    release: _Release
    lacks: list[str]

    @property
    def category(self) -> str:
        if self.folder.name.startswith(f"{self.folder.parent.name}_"):
            return self.folder.parent.name
        match = _OBJECT_ID.fullmatch(self.folder.name)
        return match[1] if match and not self.in_challenge else ""

    @property
    def in_challenge(self) -> bool:
        return self.release in (_Release.CHALLENGE, _Release.CHALLENGE_TRUTH)


def shows_objects(path: Path) -> bool:
    """Rooms have a transforms.json too. The first that names its kind of lens settles which these are."""
    has_render_folder = False
    for _, render in _walk(path):
        with suppress(OSError):
            text = (render / TRANSFORMS_FILE).read_bytes()
            if b'"fl_x"' in text or b'"camera_angle_x"' in text:
                return b'"fl_x"' not in text
        has_render_folder |= render.name == "render"
    return has_render_folder


def find_objects(path: Path) -> Dataset[ObjectEntry]:
    """It only checks that files exist. There may be no entries."""
    everything = [_inspect(folder, render) for folder, render in _walk(path)]
    releases = [each for each in _Release if any(found.release is each and not found.lacks for found in everything)]
    problems = []
    if others := [each.value for each in releases[1:] if each is not _Release.CHALLENGE_TRUTH]:
        problems.append(f"Using {releases[0].value}. For {' or '.join(others)}, give that folder instead.")

    whole: dict[str, _Found] = {}
    repeated = []
    for found in everything:
        if not found.lacks and found.release is releases[0] and whole.setdefault(found.folder.name, found) is not found:
            repeated.append(str(found.folder))
    if repeated:
        problems.append(f"Second copies of objects are left out: {such_as(repeated)}.")
    broken = [found for found in everything if found.lacks and found.folder.name not in whole]
    problems += summarise(Finding(found.folder.name, None, found.lacks) for found in broken)

    splits, choice = _baseline_splits(list(whole.values()), broken)
    entries = tuple(_entry(whole[name], splits.get(name)) for name in sorted(whole))
    return Dataset(path, "omniobject3d", entries, (*problems, *choice), tuple(choice))


def _walk(folder: Path, levels: int = FREE_LEVELS) -> Iterator[tuple[Path, Path]]:
    """Each object's folder, complete or not, and the folder in which its transforms.json belongs."""
    if (folder / "render").is_dir():
        yield folder, folder / "render"
    elif folder.name == "render" and (folder / "images").is_dir():
        yield folder.parent, folder
    elif (folder / TRANSFORMS_FILE).is_file():
        yield folder.parent if folder.name == "render" else folder, folder
    else:
        empty = True
        for inner in subfolders(folder) if levels else ():
            if not _HAS_NO_RENDERS.fullmatch(inner.name):
                for found in _walk(inner, _levels_within(inner, levels)):
                    empty = False
                    yield found
        if empty and _OBJECT_ID.fullmatch(folder.name):
            yield folder, folder


def _levels_within(folder: Path, levels: int) -> int:
    # A link back to a folder above would otherwise be followed for ever.
    leads_on = _LEADS_TO_RENDERS.fullmatch(folder.name) and folder.name not in folder.parts[-4:-1]
    return FREE_LEVELS if leads_on else levels - 1


def _inspect(folder: Path, render: Path) -> _Found:
    images, needs = image_folder(render), [TRANSFORMS_FILE]
    side = folder.parent.name if _CHALLENGE_ID.fullmatch(folder.name) else None
    if side == "train" or (render / TEST_TRANSFORMS_FILE).is_file():
        release, needs = _Release.CHALLENGE, [*needs, TEST_TRANSFORMS_FILE]
    elif side == "test":
        release = _Release.CHALLENGE_TRUTH
    else:
        release = _Release.VIEWS_24 if images == render else _Release.VIEWS_100
    lacks = [name for name in needs if not (render / name).is_file()] + ([] if _has_images(images) else ["images"])
    return _Found(folder, render, release, lacks)


def _has_images(folder: Path) -> bool:
    with suppress(OSError), os.scandir(folder) as files:
        return any(file.name.lower().endswith(IMAGE_SUFFIXES) and not file.name.startswith(".") for file in files)
    return False


def _baseline_splits(whole: Sequence[_Found], broken: Sequence[_Found]) -> tuple[dict[str, Split], list[str]]:
    """The first three of each category are for validation, unless that leaves too little to train on."""
    if any(found.in_challenge for found in whole):
        return {found.folder.name: "test" for found in whole}, []
    # Incomplete objects keep their places, so that a failed download moves no other object between the splits.
    categories = defaultdict(set)
    for found in (*whole, *broken):
        categories[found.category].add(found.folder.name)
    first = {name for names in categories.values() for name in sorted(names)[:VAL_PER_CATEGORY]}
    splits: dict[str, Split] = {found.folder.name: "val" if found.folder.name in first else "train" for found in whole}
    training = list(splits.values()).count("train")
    if 2 * training >= len(whole):
        return splits, []
    choice = (
        f"The baseline's split (the first {VAL_PER_CATEGORY} of each category for validation) would leave {training} "
        f"of the {len(whole)} objects to train on, so about a tenth, and at least one, are held out instead."
    )
    return {}, [choice] if len(whole) > 1 else []


def _entry(found: _Found, split: Split | None) -> ObjectEntry:
    folder, truth = found.folder, None
    if found.release is _Release.CHALLENGE:
        truth = folder.parent.parent / "test" / folder.name / found.render.relative_to(folder)
    labelled = truth is None or (truth != found.render and _has_images(image_folder(truth)))
    read = partial(read_object, folder, found.render, found.category, truth)
    return ObjectEntry(folder.name, split, labelled, found.category, folder, read)
