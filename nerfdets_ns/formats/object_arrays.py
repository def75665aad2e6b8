"""An object's photos and cameras that are already in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import UInt8
from numpy.typing import ArrayLike

from nerfdets_ns.formats.arrays import Arrays, cameras_from_arrays, photos_from_arrays
from nerfdets_ns.formats.cutouts import cut_out
from nerfdets_ns.geometry.similarity import Vector
from nerfdets_ns.geometry.up import up_from_cameras
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Object, Shots, checked_up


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
    photos = photos_from_arrays(images)
    shapes, outlines = [photo.shape[:2] for photo in photos], None if masks is None else list(map(np.asarray, masks))
    if outlines is not None and (given := [outline.shape for outline in outlines]) != shapes:
        raise DataError(f"The masks have the shapes {given[:8]}. Give one for each image, of its size: {shapes[:8]}.")
    sizes = tuple((width, height) for height, width in shapes)
    cameras = cameras_from_arrays(intrinsics, world_from_camera, sizes[0], len(photos))
    names = tuple(f"images[{index}]" for index in range(len(photos)))
    up = up_from_cameras(cameras) if up is None else checked_up(up, "up")
    return Object("The photos", Shots(names, cameras, ObjectArrayFrames(photos, outlines), sizes), up=up, framed=False)
