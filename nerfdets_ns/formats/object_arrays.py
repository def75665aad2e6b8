"""An object's photos and cameras that are already in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from numpy.typing import ArrayLike

from nerfdets_ns.formats.cutouts import cut_out
from nerfdets_ns.formats.frames import is_rigid, make_cameras
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.geometry.similarity import Vector
from nerfdets_ns.geometry.up import up_from_cameras
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Object, Shots, checked_up

Arrays = Sequence[ArrayLike] | np.ndarray
"""One array for each photo, in a list or stacked."""


@dataclass(frozen=True)
class ObjectArrayFrames:
    photos: Sequence[UInt8[np.ndarray, "height width channel"]]
    masks: Sequence[np.ndarray] | None

    @property
    def has_depth(self) -> bool:
        return False

    def rgba(self, index: int) -> UInt8[np.ndarray, "height width 4"]:
        photo = self.photos[index]
        alpha = photo[..., 3] if (photo[..., 3:] < 255).any() else None
        if self.masks is not None:
            alpha = np.where(self.masks[index] > 0.5, 255 if alpha is None else alpha, 0).astype(np.uint8)
        return cut_out(np.ascontiguousarray(photo[..., :3]), alpha, f"images[{index}]")

    def depth(self, index: int) -> None:
        return None


def object_from_arrays(
    images: Arrays, intrinsics: ArrayLike, world_from_camera: ArrayLike, masks: Arrays | None, up: Vector | None
) -> Object:
    photos = [np.asarray(image) for image in images]
    if not photos:
        raise DataError("There are no images. Give a list of one or more.")
    for index, photo in enumerate(photos):
        if photo.shape[2:] not in ((3,), (4,)) or photo.dtype != np.uint8 or not photo.size:
            raise DataError(
                f"images[{index}] is {photo.dtype} with the shape {photo.shape}. Give a list of uint8 arrays, each "
                "height x width x 3 (RGB) or 4 (RGBA)."
            )
    shapes, outlines = [photo.shape[:2] for photo in photos], None if masks is None else list(map(np.asarray, masks))
    if outlines is not None and (given := [outline.shape for outline in outlines]) != shapes:
        raise DataError(f"The masks have the shapes {given[:8]}. Give one for each image, of its size: {shapes[:8]}.")
    sizes = tuple((width, height) for height, width in shapes)
    cameras = cameras_from_arrays(intrinsics, world_from_camera, sizes[0])
    if len(cameras) != len(photos):
        raise DataError(f"There are {len(photos)} images but {len(cameras)} poses. Give one pose for each image.")
    names = tuple(f"images[{index}]" for index in range(len(photos)))
    up = up_from_cameras(cameras) if up is None else checked_up(up, "up")
    return Object("The photos", Shots(names, cameras, ObjectArrayFrames(photos, outlines), sizes), up=up, framed=False)


def cameras_from_arrays(intrinsics: ArrayLike, world_from_camera: ArrayLike, size: tuple[int, int]) -> Cameras:
    try:
        lenses, poses = np.asarray(intrinsics, np.float64), np.asarray(world_from_camera, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"Give intrinsics and world_from_camera as arrays of numbers ({error}).") from error
    if poses.shape[1:] != (4, 4) or not len(poses):
        raise DataError(f"world_from_camera has the shape {poses.shape}. Give views x 4 x 4, even for one view.")
    if not (rigid := is_rigid(poses)).all():
        raise DataError(f"world_from_camera[{rigid.argmin()}] is not a finite rotation and translation. Correct it.")
    if lenses.shape not in ((3, 3), (len(poses), 3, 3)) or not np.allclose(lenses[..., 2, :], [0, 0, 1]):
        raise DataError(
            f"The intrinsics, of the shape {lenses.shape}, must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]: one such "
            f"3 x 3 matrix, or one for each of the {len(poses)} poses."
        )
    return make_cameras(poses, lenses, size, Path("intrinsics"))
