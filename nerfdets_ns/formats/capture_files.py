"""Finds the files that a transforms.json names, as `ns-process-data` and people leave them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from nerfdets_ns.formats.reading import loosely, names_in
from nerfdets_ns.messages import DataError

DOWNSCALES = (1, 2, 4, 8, 16)
SUFFIXES = ("", ".png", ".jpg", ".jpeg")


class CaptureFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listings: dict[Path, dict[str, str]] = {}

    def find(self, relative: str | None, copies: str = "", downscale: int = 1) -> Path | None:
        """The file, or a smaller copy in a folder such as `<copies>_2`.

        The best is the smallest that is scaled down by no more than `downscale`, and then the largest.
        """
        if not relative:
            return None
        relative = relative.replace("\\", "/")
        with suppress(OSError, ValueError, DataError):
            if downscale == 1 and (path := self._folder / relative).is_file():
                return path
            named = PurePosixPath(relative)
            for factor in sorted(DOWNSCALES, key=lambda factor: -factor if factor <= downscale else factor):
                # Nerfstudio writes smaller depth to depth_2, but looks for it in depths_2.
                folders = [named.parent] if factor == 1 else [f"{named.parent}_{factor}", f"{copies}_{factor}"]
                for folder in folders:
                    if path := self._match(self._folder / folder / named.name, Path.is_file, SUFFIXES):
                        return path
        return None

    def _match(self, path: Path, is_wanted: Callable[[Path], bool], suffixes: Sequence[str] = ("",)) -> Path | None:
        """The path itself, or one whose parts are spelt loosely alike."""
        if is_wanted(path):
            return path
        if path == path.parent or (folder := self._match(path.parent, Path.is_dir)) is None:
            return None
        if folder not in self._listings:
            self._listings[folder] = {loosely(each): each for each in names_in(folder)}
        matches = (self._listings[folder].get(loosely(path.name + suffix)) for suffix in suffixes)
        return next((folder / match for match in matches if match and is_wanted(folder / match)), None)
