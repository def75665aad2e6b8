"""Resized frames, with their cameras and boxes, stored on first use as one zip file a room."""

import io
import os
import shutil
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from nerfdets_ns.data.frames import Frame, ImageSize, spread_evenly, stack_frames
from nerfdets_ns.data.selection import room_views
from nerfdets_ns.data.sight import warn_of_unseen_boxes
from nerfdets_ns.dataset import RoomEntry
from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.fingerprints import digest, fingerprint
from nerfdets_ns.formats.images import decode_color, decode_depth, encode_image, to_metres, to_millimetres
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.messages import DataError
from nerfdets_ns.ops.dinov2 import FEATURE_WIDTH, REPOSITORY, TAPPED_LAYERS, patch_features, patch_grid
from nerfdets_ns.scene import Room, Views

VERSION = 1


def default_cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("NERFDETS_CACHE") or user_cache_path("nerfdets-ns")).expanduser() / "frames"


def cache_key(sources: tuple[Path, ...]) -> str:
    """A name that changes whenever a scene's files do."""
    return digest((VERSION, sources[0], fingerprint(sources)))


@dataclass(frozen=True)
class CachedRoom:
    """A room in the frame that networks work in. It reads only the frames that it is asked for."""

    id: str
    path: Path
    cameras: Cameras
    boxes: Boxes | None
    classes: tuple[str, ...]
    has_depth: bool
    fixed_grid: bool

    def load(self, indices: Sequence[int]) -> Views:
        with _opened(self.path) as archive:
            frames = [self._frame(archive, index) for index in indices]
            features = _features_path(self.path, archive)
        views = stack_frames(self.cameras[indices], frames, self.fixed_grid)
        if not features.exists():
            return views
        try:
            return replace(views, features=torch.from_numpy(np.load(features, mmap_mode="r")[list(indices)]))
        except (ValueError, EOFError, IndexError):
            features.unlink(missing_ok=True)  # It is damaged, and the detector computes what is not given.
            return views

    @property
    def feature_bytes(self) -> int:
        rows, columns = patch_grid(self.cameras.width, self.cameras.height)
        return 2 * len(self.cameras) * rows * columns * FEATURE_WIDTH

    def store_features(self, device: torch.device, *, bfloat16: bool = False) -> None:
        """Runs DINOv2 on every frame, unless that has been done. `load` then returns the features too.

        The default is float32, since runs of any precision share the result.
        """
        with _opened(self.path) as archive:
            path = _features_path(self.path, archive)
        if not path.exists():
            features = patch_features(self.load_all().images.to(device), bfloat16=bfloat16).cpu().numpy()
            with atomic_path(path) as partial, partial.open("wb") as file:
                np.save(file, features)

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
        return color, to_metres(decode_depth(archive.read(f"depth/{index}"), self.path))


@dataclass(frozen=True)
class FrameCache:
    folder: Path
    size: ImageSize
    max_frames: int
    codec: Literal[".jpg", ".png"]
    """JPEG is a quarter of the size. PNG gives the very pixels that reading the data gives."""
    best_frames: bool = False
    """As for `room_views`."""
    place: Callable[[Room], Room] | None = None
    """Brings a room to metres, where its data does not state its unit."""
    _checked: set[Path] = field(default_factory=set, init=False)
    """Comparing a room with its sources takes a look at every file, so it is done once."""

    def room(self, entry: RoomEntry) -> CachedRoom:
        """The stored room. It is made first if it is absent or damaged, or if its sources have changed."""
        path = self._path(entry)
        if unchecked := (path not in self._checked or not path.exists()):
            current = fingerprint(entry.sources).encode()
            if _stored_fingerprint(path) != current:
                self._store(entry, path, current)
            self._checked.add(path)
        with _opened(path) as archive:
            arrays = dict(np.load(io.BytesIO(archive.read("room.npz"))))
        poses, intrinsics = torch.from_numpy(arrays["world_from_camera"]), torch.from_numpy(arrays["intrinsics"])
        cameras = Cameras(poses, intrinsics, *arrays["image_size"].tolist())
        boxes = None
        if "label" in arrays:
            boxes = Boxes.of(arrays["center"], arrays["size"], arrays["label"], arrays["yaw"]).to(torch.float32)
        classes = tuple(arrays["classes"].tolist())
        if unchecked:
            warn_of_unseen_boxes(entry.id, cameras, boxes, classes)
        return CachedRoom(
            entry.id, path, cameras, boxes, classes, bool(arrays["has_depth"]), bool(arrays["fixed_grid"])
        )

    def bytes_to_come(self, entries: Sequence[RoomEntry], *, features: bool = False) -> int:
        """An estimate of what the rooms that are not yet stored will take. It stores a few to find out."""
        absent = [entry for entry in entries if not self._path(entry).exists()]
        sizes = []
        for index in spread_evenly(len(absent), 3):
            try:
                room = self.room(absent[index])
            except DataError:
                continue  # It is reported when it is used.
            sizes.append(room.path.stat().st_size + features * room.feature_bytes)
        return int(np.mean(sizes) * (len(absent) - len(sizes))) if sizes else 0

    def without_features(self, entries: Sequence[RoomEntry]) -> list[RoomEntry]:
        """By the files' names alone, so that it takes no time. `room` later removes features that are stale."""
        stored = {path.name.partition(".")[0] for path in self.folder.glob("*.npy")}
        return [entry for entry in entries if self._path(entry).stem not in stored]

    def _path(self, entry: RoomEntry) -> Path:
        """Changed sources keep the name, so the new file replaces the stale one."""
        key = _location(entry), astuple(self.size), self.max_frames, self.codec, *["best"] * self.best_frames
        return self.folder / f"{digest(key)}.zip"

    def _store(self, entry: RoomEntry, path: Path, stamp: bytes) -> None:
        room = self.place(entry.open()) if self.place else entry.open()
        _, views = room_views(room, self.max_frames, self.size, best=self.best_frames)
        arrays = {
            "world_from_camera": views.cameras.world_from_camera,
            "intrinsics": views.cameras.intrinsics,
            "image_size": (views.cameras.width, views.cameras.height),
            "classes": room.classes,
            "has_depth": views.depth is not None,
            "fixed_grid": room.fixed_grid,
            **({} if room.boxes is None else vars(room.boxes)),
        }
        with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            archive.comment = stamp
            with archive.open("room.npz", "w") as file:
                np.savez(file, **arrays)
            for index, image in enumerate(views.images):
                archive.writestr(f"color/{index}", encode_image(image.permute(1, 2, 0).numpy(), self.codec))
            for index, depth in enumerate(() if views.depth is None else views.depth):
                archive.writestr(f"depth/{index}", encode_image(to_millimetres(depth.numpy()), ".png"))
            features = _features_path(path, archive)
        for stale in set(self.folder.glob(f"{path.stem}.*.npy")) - {features}:
            stale.unlink(missing_ok=True)


def stored_bytes(folder: Path) -> int:
    """Other processes may be replacing files meanwhile."""
    total = 0
    for file in os.scandir(folder):
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return total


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
    except (zipfile.BadZipFile, FileNotFoundError) as error:
        path.unlink(missing_ok=True)
        raise DataError(
            f"{path}: this cache file is damaged or gone. It is made again when it is next used."
        ) from error


def _features_path(path: Path, archive: zipfile.ZipFile) -> Path:
    """Named after the pixels, so that new labels or cameras do not cost new features."""
    pixels = [member.CRC for member in archive.infolist() if member.filename.startswith("color/")]
    return path.with_suffix(f".{digest((REPOSITORY, TAPPED_LAYERS, pixels))}.npy")


def _stored_fingerprint(path: Path) -> bytes | None:
    try:
        with zipfile.ZipFile(path) as archive:
            return None if archive.testzip() else archive.comment
    except (FileNotFoundError, zipfile.BadZipFile):
        return None


def _location(entry: RoomEntry) -> tuple[object, ...]:
    return VERSION, entry.id, *map(str, entry.sources[:1])
