"""Finds the files that a transforms.json names, as `ns-process-data` and people leave them."""

from contextlib import suppress
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from nerfdets_ns.formats.reading import names_in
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
                    if path := self._in(self._folder / folder, named.name):
                        return path
        return None

    def _in(self, folder: Path, name: str) -> Path | None:
        if (folder / name).is_file():
            return folder / name
        if folder not in self._listings:
            self._listings[folder] = {_loosely(each): each for each in names_in(folder)}
        matches = (self._listings[folder].get(_loosely(name + suffix)) for suffix in SUFFIXES)
        return next((folder / match for match in matches if match and (folder / match).is_file()), None)


def _loosely(name: str) -> str:
    """Windows and macOS ignore letter case, and macOS stores accents apart from their letters."""
    return normalize("NFC", name).casefold()
