"""Nerfstudio's transforms.json: its keys, and the poses and lenses that they give."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from jaxtyping import Float

from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.images import MILLIMETRES_PER_METRE
from nerfdets_ns.formats.limits import MAX_COORDINATE
from nerfdets_ns.formats.reading import read_json
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.geometry.lenses import Lens
from nerfdets_ns.geometry.similarity import Vector
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import checked_scale, checked_up

PERSPECTIVE_MODELS = ("PINHOLE", "SIMPLE_PINHOLE", "OPENCV", "RADIAL", "SIMPLE_RADIAL")
FISHEYE_MODEL = "OPENCV_FISHEYE"
DISTORTION_KEYS = ("k1", "k2", "k3", "k4", "p1", "p2")
FLIP_Y_AND_Z = np.array([1, -1, -1, 1])
"""Times a pose, this turns OpenGL camera axes into OpenCV's, and back."""
MAX_PIXELS = 1e6

Row = tuple[float, float, float, float]


@dataclass(kw_only=True)
class _LensKeys:
    """What may be given once for all frames, or frame by frame."""

    fl_x: float | None = None
    fl_y: float | None = None
    cx: float | None = None
    cy: float | None = None
    w: float | None = None
    h: float | None = None
    camera_model: str | None = None
    k1: float | None = None
    k2: float | None = None
    k3: float | None = None
    k4: float | None = None
    p1: float | None = None
    p2: float | None = None
    distortion_params: list[float] | None = None


_LENS_KEYS = tuple(field.name for field in fields(_LensKeys))


@dataclass(kw_only=True)
class Frame(_LensKeys):
    file_path: str
    transform_matrix: list[Row]
    depth_file_path: str | None = None
    mask_path: str | None = None


@dataclass(kw_only=True)
class Transforms(_LensKeys):
    frames: list[Frame]
    applied_transform: list[Row] | None = None
    """The poses and points have it already. It marks a reconstruction, whose axes owe nothing to gravity."""
    applied_scale: float = 1.0
    ply_file_path: str | None = None
    # Nerfstudio ignores the rest.
    up: Vector | None = None
    metres_per_unit: float | None = None
    depth_unit_scale_factor: float | None = None

    @property
    def depth_unit(self) -> float:
        """What 1 in a depth file is in the poses' units. For Nerfstudio it is a thousandth, before `applied_scale`."""
        if self.depth_unit_scale_factor is not None:
            return self.depth_unit_scale_factor * self.applied_scale
        unit = self.applied_scale / MILLIMETRES_PER_METRE
        if self.metres_per_unit is not None and 2**16 * unit * self.metres_per_unit < 1:
            # 16 bits of that would not reach a metre, so these are a sensor's own millimetres.
            return 1 / MILLIMETRES_PER_METRE / self.metres_per_unit
        return unit


def read_transforms(path: Path) -> Transforms:
    transforms = read_json(path, Transforms, "Write it in Nerfstudio's format.")
    require_pose_rows([frame.transform_matrix for frame in transforms.frames], path)
    for key in ("applied_scale", "metres_per_unit", "depth_unit_scale_factor"):
        if (value := getattr(transforms, key)) is not None:
            checked_scale(value, f"{path}: `{key}`")
    if transforms.up is not None:
        transforms.up = checked_up(transforms.up, f"{path}: `up`")
    return transforms


def require_pose_rows(matrices: Sequence[Sequence[Row]], path: Path) -> None:
    if any(len(rows) not in (3, 4) for rows in matrices):
        raise DataError(f"{path}: a `transform_matrix` has neither 3 nor 4 rows. Give 4 x 4 camera-to-world matrices.")


def write_transforms(
    path: Path, cameras: Cameras, files: Sequence[Mapping[str, object]], shared: Mapping[str, object]
) -> None:
    """`files` has each frame's keys that name files, and `shared` any more for the top level."""
    frames = []
    for own, pose, lens in zip(files, cameras.world_from_camera.numpy(), cameras.intrinsics.tolist(), strict=True):
        (fx, _, cx), (_, fy, cy), _ = lens
        matrix = (pose * FLIP_Y_AND_Z).tolist()
        frames.append({**own, "fl_x": fx, "fl_y": fy, "cx": cx, "cy": cy, "transform_matrix": matrix})
    document = {"camera_model": "OPENCV", "w": cameras.width, "h": cameras.height, **shared, "frames": frames}
    with atomic_path(path) as unfinished:
        unfinished.write_text(json.dumps(document, indent=1), encoding="utf-8")


def poses_of(frames: Sequence[Frame]) -> Float[np.ndarray, "frame 4 4"]:
    """In OpenCV's camera axes. They are not checked."""
    poses = np.array([[*frame.transform_matrix, (0, 0, 0, 1)][:4] for frame in frames], np.float64).reshape(-1, 4, 4)
    poses[abs(poses) > MAX_COORDINATE] = np.inf
    # A world that was scaled by multiplying whole matrices has its scale in the rotations too.
    lengths = np.linalg.norm(poses[:, :3, 0], axis=-1)
    lengths = lengths[np.isfinite(lengths) & (lengths > 0)]
    if len(lengths) and abs((scale := np.median(lengths)) - 1) > 1e-3:
        poses[:, :3, :3] /= scale
    return poses * FLIP_Y_AND_Z


def lens_of(frame: Frame, shared: Transforms, path: Path) -> Lens:
    """From the frame's own keys where it has them, else the shared ones."""
    keys = {key: value for level in (shared, frame) for key in _LENS_KEYS if (value := getattr(level, key)) is not None}
    if (model := keys.get("camera_model", "PINHOLE").upper()) not in (*PERSPECTIVE_MODELS, FISHEYE_MODEL):
        raise DataError(
            f"{path}: `camera_model` is {model}, and only perspective and {FISHEYE_MODEL} cameras are read. Convert "
            "the images; for panoramas, use `ns-process-data images --camera-type equirectangular`."
        )
    try:
        fx, fy, cx, cy, width, height = values = [keys[key] for key in ("fl_x", "fl_y", "cx", "cy", "w", "h")]
    except KeyError as key:
        raise DataError(f"{path}: {frame.file_path} has no {key}. Give it in the frame, or once at the top.") from None
    distortion = keys.get("distortion_params") or [keys.get(key, 0.0) for key in DISTORTION_KEYS]
    if any(distortion[6:]):
        raise DataError(f"{path}: `distortion_params` is too long. Give [{', '.join(DISTORTION_KEYS)}].")
    if min(fx, fy, width, height) < 1 or max(map(abs, (*values, *distortion))) > MAX_PIXELS:
        raise DataError(
            f"{path}: the intrinsics of {frame.file_path} are out of range. Give focal lengths, principal points and "
            "image sizes in pixels."
        )
    return Lens(fx, fy, cx, cy, int(width), int(height), (*distortion, *[0.0] * 6)[:6], model == FISHEYE_MODEL)
