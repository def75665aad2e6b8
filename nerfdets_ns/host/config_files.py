"""A run's config.yml. Nerfstudio loads it with a YAML loader that runs any code, so it is vetted first."""

import dataclasses
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from nerfdets_ns.formats.reading import read_text
from nerfdets_ns.formats.weights import RUN_WEIGHTS
from nerfdets_ns.messages import DataError

PLAIN_TAGS = re.compile(
    r"null|bool|int|float|str|seq|map|python/tuple"
    r"|python/object/apply:(pathlib\.(Posix|Windows)Path|nerfstudio\.utils\.writer\.EventName)"
    r"|python/name:nerfstudio\.utils\.writer\.LocalWriter"
)
CLASS_TAGS = re.compile(r"python/(object|name):(nerfdets_ns\.[a-z_0-9.]+|nerfstudio\.configs\.base_config)\.(\w+)")


def argument(flag: str) -> str | None:
    """The value of a flag on the command line. Nerfstudio's commands do not pass theirs on."""
    words = [part for word in sys.argv for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return next((value for name, value in reversed(list(pairwise(words))) if name.replace("_", "-") == flag), None)


def vet_loaded_config() -> None:
    """Refuses the command's `--load-config` if it is of one of our methods, and holds more than settings."""
    if (name := argument("--load-config")) is None or not (path := Path(name)).is_file():
        return
    if path.with_name(RUN_WEIGHTS).exists() or b"nerfdets_ns.host" in path.read_bytes():
        vetted_text(path)


def read_config(path: Path) -> Any:
    return yaml.load(vetted_text(path), yaml.Loader)


def vetted_text(path: Path) -> str:
    text = read_text(path)
    try:
        tags = set(_tags(yaml.compose(text, yaml.SafeLoader), set()))
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{path} is damaged. `nerfdets export` still gets the weights from its folder.") from error
    for tag in sorted(tag.removeprefix("tag:yaml.org,2002:") for tag in tags):
        if not (PLAIN_TAGS.fullmatch(tag) or _is_own_class(tag)):
            raise DataError(
                f"{path} is not loaded, since its {tag!r} is no setting and could run code. "
                "`nerfdets` commands can use the run's weights without it."
            )
    return text


def _tags(node: yaml.Node | None, seen: set[int]) -> Iterator[str]:
    if node is None or id(node) in seen:
        return
    seen.add(id(node))
    yield node.tag
    for item in node.value if isinstance(node, yaml.CollectionNode) else ():
        for child in item if isinstance(item, tuple) else [item]:
            yield from _tags(child, seen)


def _is_own_class(tag: str) -> bool:
    """Only dataclasses are built. Classes that a module merely imports do not count as its own."""
    if not (match := CLASS_TAGS.fullmatch(tag)):
        return False
    kind, module, name = match.groups()
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError):
        return False
    return (
        isinstance(found, type) and found.__module__ == module and (kind == "name" or dataclasses.is_dataclass(found))
    )
