"""Official splits, for data sets that are often downloaded in part."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from nerfdets_ns.dataset import Split
from nerfdets_ns.formats.reading import read_text, such_as


@dataclass(frozen=True)
class SplitList:
    split: Split
    source: str
    """What messages call it."""
    ids: Collection[str]


def read_split_list(path: Path, split: Split) -> SplitList:
    """A text file of scene ids, in which # starts a comment."""
    words = re.findall(r"[^\s,;\"']+", re.sub(r"#[^\r\n]*", "", read_text(path).lower()))
    return SplitList(split, path.name, {word.rstrip("/") for word in words})


def assign_splits(ids: Sequence[str], lists: Sequence[SplitList]) -> tuple[dict[str, Split | None], list[str]]:
    """Each scene's split, and any problems. A scene that the lists leave out is never trained or validated on."""
    official = any(each.split != "test" for each in lists)
    train = {name.lower() for each in lists if each.split == "train" for name in each.ids}
    # Test outranks val and val outranks train, so that a scene which is listed twice is kept out of training.
    ranked = sorted(lists, key=lambda each: get_args(Split).index(each.split))
    known: dict[str, Split] = {name.lower(): each.split for each in ranked for name in each.ids}
    problems = []
    if official and (unlisted := [name for name in ids if name.lower() not in known]):
        problems.append(f"Scenes in no split list count as test scenes: {such_as(unlisted)}.")
    if repeated := [name for name in ids if name.lower() in train and known[name.lower()] != "train"]:
        problems.append(f"Scenes listed for both training and evaluation are not trained on: {such_as(repeated)}.")
    splits: dict[str, Split | None] = dict.fromkeys(ids, "test" if official else None)
    splits.update((name, known[name.lower()]) for name in ids if name.lower() in known)
    return splits, problems


def missing_scenes(ids: Collection[str], lists: Sequence[SplitList]) -> list[str]:
    """A problem for each list that names scenes other than `ids`."""
    found = {name.lower() for name in ids}
    return [
        f"{len(missing)} of the {len(each.ids)} scenes in {each.source} are missing: {such_as(missing)}."
        for each in lists
        if (missing := sorted(name for name in each.ids if name.lower() not in found))
    ]
