"""Data sets: the scenes that were found under a path, not yet read, and their splits."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Object, Room

Split = Literal["train", "val", "test"]
SplitChoice = Literal["train", "val", "test", "all"]


@dataclass(frozen=True)
class Entry:
    id: str
    split: Split | None
    """Its official split, if the data has them."""
    labelled: bool
    """Whether it has the truth that training and scoring need."""


@dataclass(frozen=True)
class RoomEntry(Entry):
    sources: tuple[Path, ...]
    """The files and folders that it is read from, its own first. A cache watches them for changes."""
    open: Callable[[], Room]
    """Reads cameras and boxes, or raises DataError. It can be pickled."""


@dataclass(frozen=True)
class ObjectEntry(Entry):
    category: str
    folder: Path
    open: Callable[[], Object]
    """Reads the cameras, or raises DataError. It can be pickled."""


@dataclass(frozen=True)
class Dataset[AnyEntry: Entry]:
    """Making one reads no frames, poses or meshes."""

    path: Path
    layout: str
    entries: tuple[AnyEntry, ...]
    problems: tuple[str, ...] = ()
    """What is missing from the data set as a whole, a sentence each."""
    split_problems: tuple[str, ...] = ()
    """Those of `problems` that are no matter to a command that uses every scene."""

    @property
    def default_split(self) -> SplitChoice:
        return "val" if any(entry.split == "val" for entry in self.entries) else "all"

    @cached_property
    def splits(self) -> dict[str, Split]:
        """Each scene's split. Where no scene is officially for validation, about a tenth are held out for it."""
        splits: dict[str, Split] = {entry.id: entry.split or "train" for entry in self.entries}
        spare = [entry.id for entry in self.entries if entry.labelled and splits[entry.id] == "train"]
        if "val" in splits.values() or len(spare) < 2:
            return splits
        # The draw depends on the name alone, so a scene stays on its side when the data set grows.
        draw = {name: zlib.crc32(name.encode(errors="replace")) % 1000 for name in spare}
        ranked = sorted(spare, key=draw.__getitem__)
        held_out = {name for name in ranked[:-1] if draw[name] < 100} or ranked[:1]
        return {name: "val" if name in held_out else split for name, split in splits.items()}

    def select(self, split: SplitChoice) -> list[AnyEntry]:
        return [entry for entry in self.entries if split in ("all", self.splits[entry.id])]

    def require(self, split: SplitChoice, remedy: str) -> list[AnyEntry]:
        if entries := self.select(split):
            return entries
        present = " and ".join(sorted(set(self.splits.values())))
        raise DataError(f"{self.path} has no {split} scenes, only {present} ones. {remedy}")


@dataclass(frozen=True)
class RoomDataset(Dataset[RoomEntry]):
    classes: tuple[str, ...] = field(kw_only=True)
    oriented: bool = field(kw_only=True)
    """Whether its boxes have a yaw."""
