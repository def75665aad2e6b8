"""Resized frames, with their cameras and boxes, stored on first use as one zip file a room."""

import hashlib
import io
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from nerfdets_ns.data.frames import Frame, ImageSize, load_views, spread_evenly, stack_frames
from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.images import decode_color, decode_depth, encode_image
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.scene import DataError, RoomEntry, Views

VERSION = 1
DEPTH_UNITS_PER_METRE = 1000


def default_cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("nerfdets-ns") / "frames"


@dataclass(frozen=True)
class CachedRoom:
    """A room in the frame that networks work in. It reads only the frames that it is asked for."""

    id: str
    path: Path
    cameras: Cameras
    boxes: Boxes | None
    classes: tuple[str, ...]
    has_depth: bool

    def load(self, indices: Sequence[int]) -> Views:
        with _opened(self.path) as archive:
            return stack_frames(self.cameras[indices], [self._frame(archive, index) for index in indices])

    def load_all(self) -> Views:
        return self.load(range(len(self.cameras)))

    def require_boxes(self, classes: Sequence[str]) -> Boxes:
        """The true boxes, with labels that index `classes`."""
        if self.boxes is None:
            raise DataError(f"{self.id} has no true boxes that can be read. `nerfdets check` says why.")
        return self.boxes.relabelled(self.classes, classes)

    def _frame(self, archive: zipfile.ZipFile, index: int) -> Frame:
        color = decode_color(archive.read(f"color/{index}"), self.path)
        if not self.has_depth:
            return color, None
        return color, decode_depth(archive.read(f"depth/{index}"), self.path) / np.float32(DEPTH_UNITS_PER_METRE)


@dataclass(frozen=True)
class FrameCache:
    folder: Path
    size: ImageSize
    max_frames: int
    codec: Literal[".jpg", ".png"]
    """JPEG is a quarter of the size. PNG gives the very pixels that reading the data gives."""

    def room(self, entry: RoomEntry) -> CachedRoom:
        """The stored room. It is made first if it is absent, or if its sources have changed."""
        path, fingerprint = self._path(entry), _fingerprint(entry.sources)
        if _stored_fingerprint(path) != fingerprint:
            self._store(entry, path, fingerprint)
        with _opened(path) as archive:
            arrays = dict(np.load(io.BytesIO(archive.read("room.npz"))))
        poses, intrinsics = torch.from_numpy(arrays["world_from_camera"]), torch.from_numpy(arrays["intrinsics"])
        cameras = Cameras(poses, intrinsics, *arrays["image_size"].tolist())
        boxes = None
        if "label" in arrays:
            boxes = Boxes.of(arrays["center"], arrays["size"], arrays["label"], arrays["yaw"]).to(torch.float32)
        return CachedRoom(entry.id, path, cameras, boxes, tuple(arrays["classes"].tolist()), bool(arrays["has_depth"]))

    def bytes_to_come(self, entries: Sequence[RoomEntry]) -> int:
        """An estimate of what the rooms that are not yet stored will take. It stores a few to find out."""
        absent = [entry for entry in entries if not self._path(entry).exists()]
        sizes = []
        for index in spread_evenly(len(absent), 3):
            try:
                sizes.append(self.room(absent[index]).path.stat().st_size)
            except DataError:
                continue  # It is reported when it is used.
        return int(np.mean(sizes) * (len(absent) - len(sizes))) if sizes else 0

    def _path(self, entry: RoomEntry) -> Path:
        key = (VERSION, str(entry.sources[0]), entry.id, astuple(self.size), self.max_frames, self.codec)
        return self.folder / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:24]}.zip"

    def _store(self, entry: RoomEntry, path: Path, fingerprint: bytes) -> None:
        room = entry.open()
        views = load_views(room, spread_evenly(len(room.cameras), self.max_frames), self.size)
        arrays = {
            "world_from_camera": views.cameras.world_from_camera,
            "intrinsics": views.cameras.intrinsics,
            "image_size": (views.cameras.width, views.cameras.height),
            "classes": room.classes,
            "has_depth": views.depth is not None,
            **({} if room.boxes is None else vars(room.boxes)),
        }
        with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            archive.comment = fingerprint
            with archive.open("room.npz", "w") as file:
                np.savez(file, **arrays)
            for index, image in enumerate(views.images):
                archive.writestr(f"color/{index}", encode_image(image.permute(1, 2, 0).numpy(), self.codec))
            for index, depth in enumerate(() if views.depth is None else views.depth):
                units = (depth * DEPTH_UNITS_PER_METRE).round().clamp(max=2**16 - 1).numpy().astype(np.uint16)
                archive.writestr(f"depth/{index}", encode_image(units, ".png"))


def require_free_space(folder: Path, needed_bytes: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    free_bytes = shutil.disk_usage(folder).free
    if needed_bytes > free_bytes:
        raise DataError(
            f"{folder}: the frame cache needs about {needed_bytes / 1e9:.1f} GB more, and {free_bytes / 1e9:.1f} GB "
            "are free. Set NERFDETS_CACHE to a folder on a larger disk, or lower "
            "--pipeline.datamanager.sampling.max-frames."
        )


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except zipfile.BadZipFile as error:
        path.unlink(missing_ok=True)
        raise DataError(f"{path}: this cache file was damaged. It is made again when it is next used.") from error


def _stored_fingerprint(path: Path) -> bytes | None:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment
    except (FileNotFoundError, zipfile.BadZipFile):
        return None


@cache
def _fingerprint(sources: tuple[Path, ...]) -> bytes:
    """Changes with the name, size or date of any source file. A process looks at each room's files once."""
    digest = hashlib.sha256()
    for file in sorted(file for source in sources for file in (source, *source.rglob("*")) if file.is_file()):
        status = file.stat()
        digest.update(ascii((file.name, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest().encode()
