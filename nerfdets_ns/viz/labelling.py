"""A room's draft and its files. No step here loses an edit, or a file that was there."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from nerfdets_ns.dataset import RoomEntry
from nerfdets_ns.formats.boxes import BOXES_FILE, read_room_boxes, write_room_boxes
from nerfdets_ns.formats.captures import TRANSFORMS_FILE
from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.reading import read_bytes
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Room
from nerfdets_ns.viz.draft import Box, Draft, packed, unpacked

LABELS_FOLDER, UNSAVED_FILE = "labels", "unsaved.json"


class Labelling:
    """A capture's labels go beside its transforms.json. Other layouts have files of their own, so theirs go in `out`.

    Edits that are not saved yet are kept in `out` too, and the next `Labelling` of the room takes them up.
    """

    def __init__(self, entry: RoomEntry, room: Room, out: Path) -> None:
        spare = out / LABELS_FOLDER / entry.id
        capture = next((source.parent for source in entry.sources if source.name == TRANSFORMS_FILE), None)
        self.room, self.path, self.unsaved_path = room, (capture or spare) / BOXES_FILE, spare / UNSAVED_FILE
        # A capture's file is read afresh, since the room knows neither later changes nor the classes that they bring.
        self._official = None if capture or room.boxes is None else unpacked(room.boxes, room.classes)
        self._load()
        self.draft = Draft(self._start)
        self._kept: tuple[Box, ...] | None = None
        if self.unsaved_path.is_file():
            self._kept = self._read(self.unsaved_path)
            self.draft.replace_all(self._kept)
            if self._seen is not None and self.path.stat().st_mtime > self.unsaved_path.stat().st_mtime:
                self._seen = None  # The edits were made to an older file.

    @property
    def unsaved(self) -> bool:
        # After a save that failed, even boxes that were approved as they stood are work to keep.
        return self._refused or self.draft.boxes != self._start

    def start_from(self, detections: Sequence[Box]) -> None:
        """A room without labels follows the detections until its first edit."""
        if self.labels is None and not (self.draft.touched or self._refused) and tuple(detections) != self._start:
            self._start, self.draft = tuple(detections), Draft(detections)

    def reload(self) -> None:
        """Goes back to what is on disk, in a step that can be undone."""
        start = self._start
        self._load()
        self._start = start if self.labels is None else self.labels
        self.draft.replace_all(self._start)

    def save(self) -> Path | None:
        """Returns the backup of the file that it replaced, if it replaced one."""
        try:
            current = self._content()
            if current not in (None, self._seen):
                self._seen, self._refused = current, True
                raise DataError(
                    f"Not saved: {self.path} has changed on disk. Press Reload to take that file, or Save again to "
                    "replace it and keep it as a backup."
                )
            if current is not None and not self.unsaved:
                return None
            backup = None if current is None else self._back_up(current)
            self._write(self.path.resolve())  # A link stays a link.
        except OSError as error:
            self._refused = True
            raise DataError(
                f"Not saved: {self.path} cannot be written ({error.strerror or error}). Make its folder writable and "
                f"save again, or copy {self.keep_unsaved()}, which holds the edits."
            ) from error
        self._seen, self.labels, self._start = self._content(), self.draft.boxes, self.draft.boxes
        self._refused = False
        self.keep_unsaved()
        return backup

    def keep_unsaved(self) -> Path | None:
        """Brings the copy of the unsaved edits up to date, and returns where it is."""
        wanted = self.draft.boxes if self.unsaved else None
        if wanted != self._kept:
            try:
                self._keep()
            except OSError:
                self.unsaved_path = Path(tempfile.mkdtemp(prefix="nerfdets-labels-")) / UNSAVED_FILE
                self._keep()
            self._kept = wanted
        return self.unsaved_path if self.unsaved else None

    def _keep(self) -> None:
        if self.unsaved:
            self._write(self.unsaved_path)
        else:
            self.unsaved_path.unlink(missing_ok=True)

    def _load(self) -> None:
        content = self._content()
        self.labels: tuple[Box, ...] | None = self._official if content is None else self._read(self.path)
        self._seen, self._start, self._refused = content, self.labels or (), False

    def _content(self) -> bytes | None:
        return read_bytes(self.path) if self.path.exists() else None

    def _read(self, path: Path) -> tuple[Box, ...]:
        return unpacked(*read_room_boxes(path, self.room))

    def _write(self, path: Path) -> None:
        classes = sorted({box.label for box in self.draft.boxes})
        write_room_boxes(path, self.room, packed(self.draft.boxes, classes), classes, scores=False)

    def _back_up(self, content: bytes) -> Path:
        names = (re.fullmatch(r"boxes\.backup-(\d+)\.json", path.name) for path in self.path.parent.iterdir())
        backup = self.path.with_name(f"boxes.backup-{max((int(n[1]) for n in names if n), default=0) + 1}.json")
        with atomic_path(backup) as partial:
            partial.write_bytes(content)
        return backup
