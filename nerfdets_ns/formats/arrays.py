"""Photos and cameras that are already in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from numpy.typing import ArrayLike

from nerfdets_ns.formats.frames import is_rigid, make_cameras
from nerfdets_ns.geometry.edges import frames_for_edges
from nerfdets_ns.geometry.similarity import Z_UP, Vector
from nerfdets_ns.geometry.up import find_up, held_with_z_up
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Room


@dataclass(frozen=True)
class ArrayFrames:
    photos: Sequence[UInt8[np.ndarray, "height width 3"]]

    @property
    def names(self) -> list[str]:
        return [f"frame_{index:04d}" for index in range(len(self.photos))]

    @property
    def has_depth(self) -> bool:
        return False

    def color(self, index: int) -> UInt8[np.ndarray, "height width 3"]:
        return self.photos[index]

    def depth(self, index: int) -> None:
        return None


def room_from_arrays(
    images: Sequence[ArrayLike], intrinsics: ArrayLike, world_from_camera: ArrayLike, up: Vector | None
) -> Room:
    """Its scale is unknown, and up is found unless it is given."""
    photos = [np.asarray(image) for image in images]
    lenses, poses = np.asarray(intrinsics, np.float64), np.asarray(world_from_camera, np.float64)
    if (
        len({(photo.shape, photo.dtype) for photo in photos}) != 1
        or photos[0].shape[2:] != (3,)
        or photos[0].dtype != np.uint8
    ):
        raise DataError("The images must be one or more uint8 arrays of one shape, height x width x 3.")
    if lenses.shape not in ((3, 3), (len(photos), 3, 3)):
        raise DataError(f"The intrinsics have the shape {lenses.shape}. Give one 3 x 3 matrix, or one for each image.")
    if poses.shape != (len(photos), 4, 4) or not is_rigid(poses).all():
        raise DataError("Give one 4 x 4 pose for each image, each a finite rotation and translation.")
    cameras = make_cameras(poses, lenses, (photos[0].shape[1], photos[0].shape[0]), Path("intrinsics"))
    if up is None:
        some = frames_for_edges(len(cameras))
        up = Z_UP if held_with_z_up(cameras) else find_up(cameras, [photos[index] for index in some], cameras[some])
    return Room("photos", (), ArrayFrames(photos), cameras, None, scale_is_known=False).placed(up=up)
