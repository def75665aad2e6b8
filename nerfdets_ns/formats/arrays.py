"""Photos and cameras that are already in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import UInt8
from numpy.typing import ArrayLike

from nerfdets_ns.formats.frames import is_rigid, make_cameras
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.geometry.edges import frames_for_edges
from nerfdets_ns.geometry.similarity import Z_UP, Vector
from nerfdets_ns.geometry.up import find_up, held_with_z_up
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Room

Arrays = Sequence[ArrayLike] | np.ndarray
"""One array for each photo, in a list or stacked."""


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

    def halved(self, index: int) -> None:
        return None

    def depth(self, index: int) -> None:
        return None


def room_from_arrays(images: Arrays, intrinsics: ArrayLike, world_from_camera: ArrayLike, up: Vector | None) -> Room:
    """Its scale is unknown, and up is found unless it is given."""
    photos = [np.ascontiguousarray(photo[..., :3]) for photo in photos_from_arrays(images)]
    if len({photo.shape for photo in photos}) > 1:
        raise DataError("The images differ in size. Resize them, and their intrinsics, to one.")
    cameras = cameras_from_arrays(intrinsics, world_from_camera, (photos[0].shape[1], photos[0].shape[0]), len(photos))
    if up is None:
        some = frames_for_edges(len(cameras))
        looks = [photos[index] for index in some]
        up = Z_UP if held_with_z_up(cameras) else find_up(cameras, looks, cameras[some], favour_axes=True)
    return Room("photos", (), ArrayFrames(photos), cameras, None, scale_is_known=False).placed(up=up)


def photos_from_arrays(images: Arrays) -> list[UInt8[np.ndarray, "height width channel"]]:
    photos = [np.asarray(image) for image in images]
    if not photos:
        raise DataError("There are no images. Give a list of one or more.")
    for index, photo in enumerate(photos):
        if photo.shape[2:] not in ((3,), (4,)) or photo.dtype != np.uint8 or not photo.size:
            raise DataError(
                f"images[{index}] is {photo.dtype} with the shape {photo.shape}. Give a list of uint8 arrays, each "
                "height x width x 3 (RGB) or 4 (RGBA)."
            )
    return photos


def cameras_from_arrays(
    intrinsics: ArrayLike, world_from_camera: ArrayLike, size: tuple[int, int], images: int | None = None
) -> Cameras:
    try:
        lenses, poses = np.asarray(intrinsics, np.float64), np.asarray(world_from_camera, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"Give intrinsics and world_from_camera as arrays of numbers ({error}).") from error
    if poses.shape[1:] != (4, 4) or not len(poses):
        raise DataError(f"world_from_camera has the shape {poses.shape}. Give views x 4 x 4, even for one view.")
    if images not in (None, len(poses)):
        raise DataError(f"There are {images} images but {len(poses)} poses. Give one pose for each image.")
    if not (rigid := is_rigid(poses)).all():
        raise DataError(f"world_from_camera[{rigid.argmin()}] is not a finite rotation and translation. Correct it.")
    if lenses.shape not in ((3, 3), (len(poses), 3, 3)) or not np.allclose(lenses[..., 2, :], [0, 0, 1]):
        raise DataError(
            f"The intrinsics, of the shape {lenses.shape}, must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]: one such "
            f"3 x 3 matrix, or one for each of the {len(poses)} poses."
        )
    return make_cameras(poses, lenses, size, "intrinsics")
