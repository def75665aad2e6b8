"""Choosing a room's frames and bringing them to the network's size."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8

from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Room, Views

Frame = tuple[UInt8[np.ndarray, "height width 3"], Float[np.ndarray, "height width"] | None]


@dataclass(frozen=True)
class ImageSize:
    """Frames are scaled, in proportion, to fit a rectangle that lies the way they do."""

    long_side: int = 320
    """In pixels."""
    short_side: int = 240
    """In pixels."""
    released: bool = False
    """Resize as NeRF-Det does: no antialiasing, and both axes' intrinsics scaled by the ratio of heights."""

    def fit(self, cameras: Cameras) -> Cameras:
        short, long = sorted((cameras.width, cameras.height))
        scale = min(self.long_side / long, self.short_side / short)
        width, height = (max(1, int(side * scale + 0.5)) for side in (cameras.width, cameras.height))
        if not self.released:
            return cameras.resized(width, height)
        # NeRF-Det scales intrinsics whose pixel centres are at integers, about the first centre.
        ratio = height / cameras.height
        return cameras.reframed(width, height, scale=(ratio, ratio), shift=(1 - ratio) / 2)


def spread_evenly(available: int, wanted: int) -> list[int]:
    """Indices from first to last. With fewer available than wanted, each comes once."""
    return np.linspace(0, available - 1, min(available, wanted)).round().astype(int).tolist()


def farthest_first(points: Float[np.ndarray, "point axis"], start: int, decimals: int | None = None) -> Iterator[int]:
    """Each is the farthest from all before it. Of distances that agree to `decimals`, the earlier point's wins."""
    latest, gaps = start, np.full(len(points), np.inf, points.dtype)
    for _ in points:
        yield latest
        gaps = np.minimum(gaps, np.linalg.norm(points - points[latest], axis=1))
        gaps[latest] = -1
        latest = int((gaps if decimals is None else gaps.round(decimals)).argmax())


def load_views(room: Room, indices: Sequence[int], size: ImageSize) -> Views:
    cameras = size.fit(room.cameras[indices])
    # Decoding and resizing release the interpreter's lock.
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        frames = list(pool.map(lambda index: _load_frame(room, index, size, cameras), indices))
    return stack_frames(cameras, frames, room.fixed_grid)


def stack_frames(cameras: Cameras, frames: Sequence[Frame], fixed_grid: bool) -> Views:
    images = torch.from_numpy(np.stack([color for color, _ in frames])).permute(0, 3, 1, 2)
    if all(depth is None for _, depth in frames):
        return Views(cameras, images, None, fixed_grid)
    unknown = np.zeros((cameras.height, cameras.width), np.float32)
    depths = np.stack([unknown if depth is None else depth for _, depth in frames], dtype=np.float32)
    return Views(cameras, images, torch.from_numpy(depths), fixed_grid)


def _load_frame(room: Room, index: int, size: ImageSize, resized: Cameras) -> Frame:
    # With two pixels left for each new one, the result hardly differs from that of the whole frame.
    color = _color(room, index, half_will_do=not size.released and 4 * resized.width <= room.cameras.width)
    depth = room.depth(index)

    def upright(image: np.ndarray, interpolation: int) -> np.ndarray:
        turned = np.rot90(image, -room.quarter_turns)
        return cv2.resize(turned, (resized.width, resized.height), interpolation=interpolation)

    antialias = not size.released and resized.width < room.cameras.width
    color = upright(color, cv2.INTER_AREA if antialias else cv2.INTER_LINEAR)
    # Blending would mix unknown depth, which is 0, into its neighbours.
    return color, None if depth is None else upright(depth, cv2.INTER_NEAREST_EXACT)


def _color(room: Room, index: int, *, half_will_do: bool) -> UInt8[np.ndarray, "height width 3"]:
    stored = room.stored_cameras
    if half_will_do and stored.width % 2 == stored.height % 2 == 0:
        half = room.frames.halved(index)
        if half is not None and half.shape[:2] == (stored.height // 2, stored.width // 2):
            return half
    color = room.frames.color(index)
    if color.shape[:2] != (stored.height, stored.width):
        raise DataError(
            f"{room.id}: frame {room.frames.names[index]} is {color.shape[1]}x{color.shape[0]}, but its camera is "
            f"{stored.width}x{stored.height}. Export the scene again, with all frames at one size."
        )
    return color
