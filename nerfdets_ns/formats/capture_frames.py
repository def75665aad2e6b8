"""Brings a capture's photos, whatever their lenses, sizes and turns, to pinhole images of one size."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import Float, Shaped, UInt8
from torch import Tensor

from nerfdets_ns.formats.frames import FileFrames
from nerfdets_ns.formats.images import read_alpha, read_any_depth, read_mask, read_photo, turned_like_photo
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.geometry.lenses import Lens
from nerfdets_ns.geometry.placement import estimate_frame_turns, estimate_quarter_turns
from nerfdets_ns.geometry.similarity import Vector, levelling

MAX_SIDE = 1600
"""Larger photos are halved until they fit, as Nerfstudio's are."""

Size = tuple[int, int]


@dataclass(frozen=True)
class CaptureFrames(FileFrames):
    """Each photo is undistorted, turned, scaled to fit `size` and padded with black. What is masked is black too."""

    mask_paths: Sequence[Path | None]
    lenses: Sequence[Lens]
    depth_unit: float
    """What 1 in a depth file is in the poses' units."""
    shrink: float
    """The size of the files over the size that the lenses give."""
    turns: Sequence[int] = ()
    """Clockwise quarter turns that put each photo the same way round as most."""
    size: Size = (0, 0)
    """`fitted` sets it and `turns`."""

    def fitted(self, file_cameras: Cameras, up: Vector | None = None) -> tuple["CaptureFrames", Cameras]:
        """These frames at one size, with their cameras. Given up, they are also all the same way round."""
        turns = [0] * len(self.lenses) if up is None else self._turns(file_cameras.moved(levelling(up)))
        commonest = Counter(map(_turned_size, self.lenses, turns)).most_common(1)[0][0]
        stored = _scaled(commonest, self.shrink)
        frames = replace(self, turns=turns, size=_scaled(stored, 1 / downscale_for(*stored)))
        return frames, frames._cameras(file_cameras)

    def at_size_of(self, index: int) -> "CaptureFrames":
        """Frames in which this photo has its camera's own size, and is neither turned nor padded."""
        return replace(self, turns=[0] * len(self.lenses), size=_turned_size(self.lenses[index], 0))

    def pinhole_intrinsics(self, file_cameras: Cameras) -> Float[Tensor, "view 3 3"]:
        """Those of the undistorted photos, each at its camera's own size."""
        intrinsics = file_cameras.intrinsics.clone()
        intrinsics[:, :2, :2] *= intrinsics.new_tensor([lens.zoom for lens in self.lenses])[:, None, None]
        return intrinsics

    def color(self, index: int) -> UInt8[np.ndarray, "height width 3"]:
        lens, (size, _) = self.lenses[index], self._place(index)
        photo = read_photo(self.color_paths[index], (lens.width, lens.height), max(size))
        return self._fit(photo, index, cv2.INTER_AREA, cv2.INTER_LINEAR)

    def halved(self, index: int) -> UInt8[np.ndarray, "half_height half_width 3"] | None:
        # Padding need not halve to whole pixels.
        return replace(self, size=_scaled(self.size, 0.5)).color(index) if self._place(index)[0] == self.size else None

    def depth(self, index: int) -> Float[np.ndarray, "depth_height depth_width"] | None:
        if (path := self.depth_paths[index]) is None:
            return None
        # Dividing gives the very floats that other readers get from millimetres.
        depth = self._like_photo(read_any_depth(path), path, index) / np.float32(1 / self.depth_unit)
        as_stored = self.lenses[index].is_pinhole and not self.turns[index] and not self.mask_paths[index]
        if as_stored and self._place(index)[0] == self.size:
            return depth
        return self._fit(depth, index, cv2.INTER_NEAREST_EXACT, cv2.INTER_NEAREST)

    @property
    def has_gaps(self) -> bool:
        """Whether any frame is masked or padded."""
        return any(self.mask_paths) or any(self._place(index)[0] != self.size for index in range(len(self.lenses)))

    def mask(self, index: int) -> UInt8[np.ndarray, "height width"]:
        """255 where a frame shows its photo, and 0 where it is masked or padded."""
        return self._fit(np.full((1, 1), 255, np.uint8), index, cv2.INTER_NEAREST, cv2.INTER_NEAREST)

    def alpha(self, index: int) -> UInt8[np.ndarray, "height width"] | None:
        """The photo's own, and 0 where it is masked. None if it has neither alpha nor a mask."""
        if (alpha := read_alpha(path := self.color_paths[index])) is None:
            return self.mask(index) if self.mask_paths[index] else None
        return self._fit(self._like_photo(alpha, path, index), index, cv2.INTER_AREA, cv2.INTER_LINEAR)

    def _like_photo(
        self, layer: Shaped[np.ndarray, "h w"], path: Path, index: int
    ) -> Shaped[np.ndarray, "rows columns"]:
        lens = self.lenses[index]
        return turned_like_photo(layer, path, self.color_paths[index], (lens.width, lens.height))

    def _fit(
        self, image: Shaped[np.ndarray, "h w *channel"], index: int, resizing: int, warping: int
    ) -> Shaped[np.ndarray, "height width *channel"]:
        (width, height), (left, top) = self._place(index)
        unturned = (height, width) if self.turns[index] % 2 else (width, height)
        image = cv2.resize(image, unturned, interpolation=resizing)
        if mask := self.mask_paths[index]:
            shown = self._like_photo(read_mask(mask), mask, index)
            image[cv2.resize(shown, unturned, interpolation=cv2.INTER_NEAREST_EXACT) == 0] = 0
        canvas = np.zeros((self.size[1], self.size[0], *image.shape[2:]), image.dtype)
        straight = self.lenses[index].undistort(image, warping)
        canvas[top : top + height, left : left + width] = np.rot90(straight, -self.turns[index])
        return canvas

    def _place(self, index: int) -> tuple[Size, Size]:
        """A turned photo's size within the frame, and its top left corner."""
        own = _turned_size(self.lenses[index], self.turns[index])
        width, height = _scaled(own, min(self.size[0] / own[0], self.size[1] / own[1]))
        if self.size[0] - width <= 1 and self.size[1] - height <= 1:  # Only rounding sets them apart.
            return self.size, (0, 0)
        return (width, height), ((self.size[0] - width) // 2, (self.size[1] - height) // 2)

    def _cameras(self, file_cameras: Cameras) -> Cameras:
        poses, intrinsics = file_cameras.world_from_camera.clone(), self.pinhole_intrinsics(file_cameras)
        for (width, height, turns), views in self._groups(self.turns).items():
            size, corner = self._place(views[0])
            group = Cameras(poses, intrinsics, width, height)[views].turned(turns).resized(*size)
            group.intrinsics[:, :2, 2] += torch.tensor(corner)
            poses[views], intrinsics[views] = group.world_from_camera, group.intrinsics
        return Cameras(poses, intrinsics, *self.size)

    def _turns(self, level: Cameras) -> list[int]:
        turns = torch.zeros(len(level), dtype=torch.long)
        for views in self._groups([0] * len(level)).values():
            turns[views] = estimate_frame_turns(level[views])
        return ((turns - estimate_quarter_turns(level)) % 4).tolist()

    def _groups(self, turns: Sequence[int]) -> dict[tuple[int, int, int], list[int]]:
        """The frames of each stored size and turn."""
        groups: dict[tuple[int, int, int], list[int]] = {}
        for index, (lens, turn) in enumerate(zip(self.lenses, turns, strict=True)):
            groups.setdefault((lens.width, lens.height, turn), []).append(index)
        return groups


def downscale_for(width: float, height: float) -> int:
    factor = 1
    while max(width, height) > MAX_SIDE * factor:
        factor *= 2
    return factor


def _turned_size(lens: Lens, turns: int) -> Size:
    return (lens.height, lens.width) if turns % 2 else (lens.width, lens.height)


def _scaled(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))
