"""Choosing a room's frames and bringing them to the network's size."""

from collections.abc import Sequence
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
    short_side: int = 240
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
    color, depth = room.frames.color(index), room.depth(index)
    stored = room.stored_cameras
    if color.shape[:2] != (stored.height, stored.width):
        raise DataError(
            f"{room.id}: frame {room.frames.names[index]} is {color.shape[1]}x{color.shape[0]}, but its camera is "
            f"{stored.width}x{stored.height}. Export the scene again, with all frames at one size."
        )

    def upright(image: np.ndarray, interpolation: int) -> np.ndarray:
        turned = np.rot90(image, -room.quarter_turns)
        return cv2.resize(turned, (resized.width, resized.height), interpolation=interpolation)

    antialias = not size.released and resized.width < room.cameras.width
    color = upright(color, cv2.INTER_AREA if antialias else cv2.INTER_LINEAR)
    # Blending would mix unknown depth, which is 0, into its neighbours.
    return color, None if depth is None else upright(depth, cv2.INTER_NEAREST_EXACT)
