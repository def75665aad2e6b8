"""What every layout does with its frames: drops those without a sound camera, and reads the rest on demand."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8

from nerfdets_ns.formats.images import decode_halved, read_color, read_depth, to_metres
from nerfdets_ns.formats.limits import MAX_FRAMES, require_at_most
from nerfdets_ns.formats.reading import read_bytes, such_as
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Frames

HALF_PIXEL = 0.5
"""What the principal point gains where a format centres its pixels on integers."""
ROTATION_TOLERANCE = 0.02


class Footage(NamedTuple):
    """A scene's usable frames, their cameras, and what had to be left out."""

    frames: Frames
    cameras: Cameras
    problems: list[str]


@dataclass(frozen=True)
class FileFrames:
    """Frames that are an image file each, with depth as 16-bit millimetres."""

    color_paths: Sequence[Path]
    depth_paths: Sequence[Path | None]

    @property
    def names(self) -> list[str]:
        stems = [path.stem for path in self.color_paths]
        distinct = len(set(stems)) == len(stems)
        return stems if distinct else [f"{index:05d}_{stem}" for index, stem in enumerate(stems)]

    @property
    def has_depth(self) -> bool:
        return any(self.depth_paths)

    @property
    def problems(self) -> list[str]:
        bare = [color.name for color, depth in zip(self.color_paths, self.depth_paths, strict=True) if not depth]
        return lacking("depth", bare, len(self.color_paths), "are used without it") if self.has_depth else []

    def color(self, index: int) -> UInt8[np.ndarray, "height width 3"]:
        return read_color(self.color_paths[index])

    def halved(self, index: int) -> UInt8[np.ndarray, "half_height half_width 3"] | None:
        return decode_halved(read_bytes(self.color_paths[index]), self.color_paths[index])

    def depth(self, index: int) -> Float[np.ndarray, "depth_height depth_width"] | None:
        path = self.depth_paths[index]
        return None if path is None else to_metres(read_depth(path))

    def image_size(self) -> tuple[int, int]:
        height, width, _ = self.color(0).shape
        return width, height


def lacking(what: str, names: Sequence[str], total: int, outcome: str = "are left out") -> list[str]:
    """The problem that the named frames lack something, if there are any."""
    return [f"{len(names)} of the {total} frames have no {what} and {outcome}: {such_as(names)}."] if names else []


def is_rigid(transforms: Float[np.ndarray, "*batch 4 4"]) -> Bool[np.ndarray, "*batch"]:
    """Whether each is a finite rotation and translation. Lost tracking leaves infinities or zeros."""
    finite = np.isfinite(transforms).all(axis=(-2, -1))
    rotation = np.where(finite[..., None, None], transforms, 0)[..., :3, :3].clip(-2, 2)
    error = np.abs(rotation @ rotation.swapaxes(-2, -1) - np.eye(3)).max(axis=(-2, -1))
    affine = np.isclose(transforms[..., 3, :], [0, 0, 0, 1], atol=ROTATION_TOLERANCE).all(axis=-1)
    x, y, z = np.moveaxis(rotation, -1, 0)
    return affine & (error < ROTATION_TOLERANCE) & ((np.cross(x, y) * z).sum(-1) > 0)


def keep_posed[Item](
    frames: Sequence[Item], names: Sequence[str], poses: Float[np.ndarray, "frame 4 4"], source: Path
) -> tuple[list[Item], Float[np.ndarray, "kept 4 4"], list[str]]:
    """The frames with a valid pose, their poses, and the problem that others had none."""
    if not frames:
        raise DataError(f"{source}: no frame is there. Finish copying this scene, or remove it.")
    require_at_most(len(frames), MAX_FRAMES, "frames", source)
    valid = is_rigid(poses)
    if not valid.any():
        raise DataError(
            f"{source}: none of the {len(frames)} frames has a pose that is a finite rotation and translation. "
            "Restore the poses, or remove this scene."
        )
    kept, lost = list(compress(frames, valid)), list(compress(names, ~valid))
    return kept, poses[valid], lacking("valid pose", lost, len(frames))


def pinhole(fx: float, fy: float, cx: float, cy: float) -> Float[np.ndarray, "3 3"]:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], dtype=np.float64)


def is_pinhole(intrinsics: Float[np.ndarray, "*batch 3 3"]) -> bool:
    return bool(np.isfinite(intrinsics).all() and (intrinsics[..., [0, 1], [0, 1]] > 0).all())


def make_cameras(
    world_from_camera: Float[np.ndarray, "view 4 4"],
    intrinsics: Float[np.ndarray, "*#view 3 3"],
    size: tuple[int, int],
    source: Path | str,
    *,
    pixel_shift: float = 0.0,
) -> Cameras:
    if not is_pinhole(intrinsics) or min(size) <= 0:
        raise DataError(f"{source}: focal lengths and image sizes must be finite and above 0. Correct the intrinsics.")
    each = np.broadcast_to(intrinsics, (len(world_from_camera), 3, 3))
    cameras = Cameras(torch.tensor(world_from_camera).double(), torch.tensor(each).double(), *size)
    return cameras.reframed(*size, shift=pixel_shift)
