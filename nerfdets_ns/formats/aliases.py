"""The names that data sets and people give to the same classes."""

import re
from collections.abc import Callable, Iterable, Sequence

from nerfdets_ns.formats.arkit_videos import CLASSES as ARKITSCENES_CLASSES
from nerfdets_ns.formats.scannet_labels import CLASSES as SCANNET_CLASSES
from nerfdets_ns.geometry.boxes import class_key

SHIPPED_CLASSES = (*ARKITSCENES_CLASSES, "door", "window", "picture", "curtain", "garbage_bin")
SYNONYMS = {
    "bathtub": ("bath", "tub"),
    "bookshelf": ("bookcase", "bookshelves"),
    "cabinet": ("cupboard",),
    "curtain": ("curtains", "drapes"),
    "garbage_bin": ("bin", "dustbin", "garbage can", "rubbish bin", "trash bin", "trash can", "waste basket"),
    "refrigerator": ("fridge",),
    "shelf": ("shelves", "shelving"),
    "shower_curtain": ("showercurtrain",),
    "sink": ("washbasin",),
    "sofa": ("couch", "settee"),
    "stove": ("cooktop", "hob"),
    "tv_monitor": ("tv", "television"),
    "washer": ("washing machine",),
}
"""Other words for the same thing. Letter case, spaces, hyphens and underscores need no entry."""
KINDS = {
    "cabinet": ("dresser", "nightstand", "wardrobe"),
    "chair": ("armchair", "office_chair"),
    "curtain": ("shower_curtain",),
    "picture": ("painting", "poster"),
    "shelf": ("bookshelf",),
    "table": ("coffee_table", "desk", "dining_table"),
    "tv_monitor": ("monitor",),
}
"""What a shipped class takes in, though other vocabularies tell it apart."""


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", class_key(name))


_BROADER = {kind: name for name, kinds in KINDS.items() for kind in kinds}
_USUAL = {_letters(word): name for name in (*SHIPPED_CLASSES, *_BROADER) for word in (name, *SYNONYMS.get(name, ()))}


def canonical_name(name: str) -> str:
    """The shipped class that takes this one in, such as `table` for `Desk`. Any other name gives its `class_key`."""
    usual = _usual_name(name)
    return _BROADER.get(usual, usual)


def as_classes_of(names: Sequence[str], classes: Sequence[str]) -> list[str]:
    """For each name, the class that is the same word or, failing that, of the same family. Others stay as they are."""
    by_key, by_family = ({key(name): name for name in reversed(classes)} for key in (class_key, canonical_name))
    return [by_key.get(class_key(name)) or by_family.get(canonical_name(name), name) for name in names]


def guess_vocabulary(found: Iterable[str], truth: Iterable[str]) -> list[str]:
    """The classes of a detector that did not list them. A class that it never found may still be one that it knows."""
    found, truth = list(found), list(truth)
    found_keys, true_keys = set(map(class_key, found)), set(map(class_key, truth))
    alike = found_keys <= true_keys or found_keys | true_keys <= set(SCANNET_CLASSES)
    return [*found, *truth] if alike else found


def match_classes(found: Sequence[str], truth: Sequence[str], *, truth_is_complete: bool) -> dict[str, str]:
    """For the `class_key` of each name in two vocabularies, the true class that it is scored as, if there is one.

    Related names are merged no further than it takes to give each true class a counterpart. If the truth lists all
    that its labellers could choose from, its classes also take in the found ones that it lacks.
    """
    scored_as = {}
    for family in dict.fromkeys(map(canonical_name, truth)):
        ours, theirs = ([name for name in names if canonical_name(name) == family] for names in (found, truth))
        merged = _least_merging(ours, theirs, truth_is_complete)
        # Of true classes that become one, the broadest names it.
        ranked = sorted(theirs, key=lambda name: (class_key(name) == family, _usual_name(name) == family))
        titles = {merged(name): name for name in ranked}
        scored_as |= {class_key(name): titles[merged(name)] for name in (*ours, *theirs) if merged(name) in titles}
    return scored_as


def _least_merging(found: Sequence[str], truth: Sequence[str], truth_is_complete: bool) -> Callable[[str], str]:
    for merged in (class_key, _usual_name):
        ours, theirs = set(map(merged, found)), set(map(merged, truth))
        if not ours or ours == theirs or (ours > theirs and not truth_is_complete):
            return merged
    return canonical_name


def _usual_name(name: str) -> str:
    return _USUAL.get(_letters(name), class_key(name))
