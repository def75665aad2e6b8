"""What a look at a scene's folder shows, before anything in it is read."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from nerfdets_ns.dataset import RoomEntry
from nerfdets_ns.formats.reading import such_as


class Finding(NamedTuple):
    name: str
    entry: RoomEntry | None
    """None if its frames or cameras are absent."""
    lacks: list[str]
    """The files that it needs for frames or, if it has an entry, for labels."""


def summarise(findings: Iterable[Finding]) -> list[str]:
    """One problem for all the scenes that lack the same files."""
    groups = defaultdict(list)
    for name, entry, lacks in findings:
        if lacks:
            groups[f"Scenes without {', '.join(lacks)} {'have no labels' if entry else 'are left out'}"].append(name)
    return [f"{fault}: {such_as(names)}." for fault, names in groups.items()]
