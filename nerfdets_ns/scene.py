"""What readers produce and networks consume."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import Cameras, Rays
from nerfdets_ns.messages import DataError

Split = Literal["train", "val", "test"]
SplitChoice = Literal["train", "val", "test", "all"]


@dataclass(frozen=True)
class Views:
    """Upright photos with their cameras."""

    cameras: Cameras
    images: UInt8[Tensor, "view 3 height width"]
    """RGB."""
    depth: Float[Tensor, "view height width"] | None = None
    """z-depth in metres, 0 where unknown."""
    fixed_grid: bool = False
    """As for `Room`."""

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, views: list[int] | slice | Tensor) -> "Views":
        return self._with(self.cameras[views], lambda pixels: pixels[views])

    def to(self, device: torch.device | str) -> "Views":
        return self._with(self.cameras.to(device), lambda pixels: pixels.to(device))

    def mirrored(self) -> "Views":
        return self._with(self.cameras.mirrored(), lambda pixels: pixels.flip(-1))

    def _with(self, cameras: Cameras, change: Callable[[Tensor], Tensor]) -> "Views":
        return Views(cameras, change(self.images), None if self.depth is None else change(self.depth), self.fixed_grid)


class Frames(Protocol):
    """A room's usable frames as the data stores them: neither turned nor resized. It can be pickled."""

    @property
    def names(self) -> Sequence[str]:
        """A name for each frame, fit to be a file's stem."""
        ...

    @property
    def has_depth(self) -> bool:
        """Whether any frame has depth."""
        ...

    def color(self, index: int) -> UInt8[np.ndarray, "height width 3"]:
        """RGB."""
        ...

    def depth(self, index: int) -> Float[np.ndarray, "depth_height depth_width"] | None:
        """z-depth in metres over the same field of view, 0 where unknown. None if this frame has none."""
        ...


@dataclass(frozen=True)
class Room:
    """One scene, as the data stores it, with what it takes to bring it to the frame that networks work in.

    That frame is in metres, with z up, the floor near 0, the room centred and the images upright.
    """

    id: str
    classes: tuple[str, ...]
    frames: Frames
    stored_cameras: Cameras
    """Float64, in the data's own world, for the images as stored."""
    stored_boxes: Boxes | None
    """Float64, in the data's own world. None if the room is not labelled."""
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Where the middle of the floor lies in the data's own world."""
    quarter_turns: int = 0
    """Clockwise turns that make the images upright."""
    pixel_shift: float = 0.0
    """What the reader added to the file's principal point: 0.5 where the format centres pixels on integers."""
    problems: tuple[str, ...] = ()
    """Faults that the reader worked around, a sentence each."""
    fixed_grid: bool = False
    """Whether the detector's grid stays as the papers have it, as on ScanNet, or grows to hold all that was filmed."""

    @cached_property
    def cameras(self) -> Cameras:
        return self.stored_cameras.turned(self.quarter_turns).shifted(-self._origin).to(torch.float32)

    @cached_property
    def boxes(self) -> Boxes | None:
        return None if self.stored_boxes is None else self.stored_boxes.shifted(-self._origin).to(torch.float32)

    def to_data_frame(self, boxes: Boxes) -> Boxes:
        return boxes.to(torch.float64).shifted(self._origin)

    @property
    def _origin(self) -> Float[Tensor, "3"]:
        return torch.tensor(self.origin, dtype=torch.float64)


@dataclass(frozen=True)
class RoomEntry:
    """A room that has been found but not yet read."""

    id: str
    split: Split | None
    """Its official split, if the data has them."""
    labelled: bool
    sources: tuple[Path, ...]
    """The files and folders that it is read from, its own first. A cache watches them for changes."""
    open: Callable[[], Room]
    """Reads cameras and boxes, or raises DataError. It can be pickled."""


@dataclass(frozen=True)
class Dataset:
    """The rooms under one path. Making it reads no frames, poses or meshes."""

    path: Path
    layout: str
    classes: tuple[str, ...]
    oriented: bool
    """Whether its boxes have a yaw."""
    entries: tuple[RoomEntry, ...]
    problems: tuple[str, ...] = ()
    """What is missing from the data set as a whole, a sentence each."""

    @property
    def default_split(self) -> SplitChoice:
        return "val" if any(entry.split == "val" for entry in self.entries) else "all"

    @cached_property
    def splits(self) -> dict[str, Split]:
        """Each room's split. Where no room is officially for validation, about a tenth are held out for it."""
        splits: dict[str, Split] = {entry.id: entry.split or "train" for entry in self.entries}
        spare = [entry.id for entry in self.entries if entry.labelled and splits[entry.id] == "train"]
        if "val" in splits.values() or len(spare) < 2:
            return splits
        # The draw depends on the name alone, so a room stays on its side when the data set grows.
        draw = {name: zlib.crc32(name.encode(errors="replace")) % 1000 for name in spare}
        ranked = sorted(spare, key=draw.__getitem__)
        held_out = {name for name in ranked[:-1] if draw[name] < 100} or ranked[:1]
        return {name: "val" if name in held_out else split for name, split in splits.items()}

    def select(self, split: SplitChoice) -> list[RoomEntry]:
        return [entry for entry in self.entries if split in ("all", self.splits[entry.id])]

    def require(self, split: SplitChoice, remedy: str) -> list[RoomEntry]:
        if entries := self.select(split):
            return entries
        present = " and ".join(sorted(set(self.splits.values())))
        raise DataError(f"{self.path} has no {split} scenes, only {present} ones. {remedy}")


@dataclass(frozen=True)
class RayTargets:
    """Rays from views that the network is not shown, with what they should render."""

    rays: Rays
    color: Float[Tensor, "ray 3"]
    """RGB, from 0 to 1."""
    depth: Float[Tensor, " ray"]
    """z-depth in metres, 0 where unknown."""

    def to(self, device: torch.device | str) -> "RayTargets":
        return RayTargets(self.rays.to(device), self.color.to(device), self.depth.to(device))


@dataclass(frozen=True)
class Example:
    """One visit to one room in training."""

    sources: Views
    targets: RayTargets
    boxes: Boxes
    focus: tuple[float, float] = (0.0, 0.0)
    """A room may be larger than the grid, and training then sees the part around this place."""
    grid_shift: tuple[float, float, float] = (0.0, 0.0, 0.0)
    seed: int | None = None
    """Seeds the jitter of samples along the rays. None turns the jitter off."""

    def to(self, device: torch.device | str) -> "Example":
        return replace(
            self, sources=self.sources.to(device), targets=self.targets.to(device), boxes=self.boxes.to(device)
        )
