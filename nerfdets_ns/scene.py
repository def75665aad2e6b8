"""What readers produce and networks consume."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from nerfdets_ns.geometry.boxes import Boxes, moved
from nerfdets_ns.geometry.cameras import Cameras, Rays
from nerfdets_ns.geometry.edges import frames_for_edges
from nerfdets_ns.geometry.placement import estimate_origin, estimate_quarter_turns, levelling_by_first_camera
from nerfdets_ns.geometry.similarity import Z_UP, Vector, levelling, scale_of, similarity
from nerfdets_ns.geometry.walls import wall_heading
from nerfdets_ns.messages import DataError

MAX_SCALE = 1e12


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
    alpha: UInt8[Tensor, "view height width"] | None = None
    """How much of each pixel an object covers. Its images are then composited on black."""
    features: Float[Tensor, "view row column channel"] | None = None
    """A frozen backbone's, where a cache has them."""

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, views: list[int] | slice | Tensor) -> "Views":
        return self._with(self.cameras[views], lambda pixels: pixels[views])

    def to(self, device: torch.device | str) -> "Views":
        return self._with(self.cameras.to(device), lambda pixels: pixels.to(device))

    def mirrored(self, *, features: bool = False) -> "Views":
        """By default without features, since those of a mirrored image are only like the mirrored features."""
        views = replace(self, features=None)._with(self.cameras.mirrored(), lambda pixels: pixels.flip(-1))
        return replace(views, features=self.features.flip(2)) if features and self.features is not None else views

    def _with(self, cameras: Cameras, change: Callable[[Tensor], Tensor]) -> "Views":
        depth, alpha, features = (
            None if one is None else change(one) for one in (self.depth, self.alpha, self.features)
        )
        return Views(cameras, change(self.images), depth, self.fixed_grid, alpha, features)


@dataclass(frozen=True)
class Workings:
    """What a detector did at the points of its grid."""

    views: Views
    sampled_at: Float[Tensor, "stage point 3"]
    """Where each stage looked. The first looks at the grid's own points."""
    opacity: Float[Tensor, "stage point"]
    view_weights: Float[Tensor, "view point"]
    """Each view's share in the last stage's fusion."""

    def within(self, box: Boxes) -> Bool[Tensor, " point"]:
        """The grid's points in one box or, if it is thin and lies between them, the nearest."""
        beyond = (((self.sampled_at[0] - box.center) @ box.rotation[0]).abs() - box.size / 2).amax(-1)
        return beyond <= beyond.min().clamp(min=0)

    def reliance(self, box: Boxes) -> Float[Tensor, " view"]:
        """Each view's share in the features within one box, in which opaque points count for more."""
        return torch.nn.functional.normalize(self.view_weights @ (self.opacity[-1] * self.within(box)), p=1, dim=0)


@dataclass(frozen=True)
class Inspector:
    stages: int
    load: Callable[[str], Workings]
    """For a room's id. It runs the detector again, so it is called only when a layer is asked for."""


class Frames(Protocol):
    """A room's usable frames as pinhole images of one size, not yet turned upright. It can be pickled."""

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

    def halved(self, index: int) -> UInt8[np.ndarray, "half_height half_width 3"] | None:
        """The colour at half its size, or None where that is no quicker to read."""
        ...

    def depth(self, index: int) -> Float[np.ndarray, "depth_height depth_width"] | None:
        """z-depth in the data's units over the same field of view, 0 where unknown. None if this frame has none."""
        ...


@dataclass(frozen=True)
class Room:
    """One scene, as the data stores it, with what it takes to bring it to the frame that networks work in.

    That frame is in metres, with z up, the floor near 0, the room centred, its walls along x and y, and the
    images upright.
    """

    id: str
    classes: tuple[str, ...]
    frames: Frames
    stored_cameras: Cameras
    """Float64, in the data's own world, for the images that `frames` gives."""
    stored_boxes: Boxes | None
    """Float64, in the data's own world. None if the room is not labelled."""
    origin: Vector | None = (0.0, 0.0, 0.0)
    """Where the middle of the floor lies in the data's own world.

    None leaves it to the cameras and the walls, and the room's frame is then the same whatever the data's is.
    """
    quarter_turns: int = 0
    """Clockwise turns that make the images upright."""
    pixel_shift: float = 0.0
    """What the reader added to the file's principal point: 0.5 where the format centres pixels on integers."""
    problems: tuple[str, ...] = ()
    """Faults that the reader worked around, a sentence each."""
    fixed_grid: bool = False
    """As on ScanNet: the room is not turned, and the detector's grid does not grow to hold all that was filmed."""
    up: Vector = Z_UP
    """A unit vector in the data's own world. Change it, and the scale, through `placed`."""
    metres_per_unit: float = 1.0
    scale_is_known: bool = True
    """If not, `metres_per_unit` is only assumed."""
    file_cameras: Cameras | None = None
    """The file's own poses and intrinsics, with its first frame's size, where the reader may have changed them."""
    read_points: Callable[[], Float[np.ndarray, "point 3"]] | None = None
    """Reads the data's sparse point cloud, in its own world, if it has one. It can be pickled."""

    def placed(self, *, up: Vector | None = None, metres_per_unit: float | None = None) -> "Room":
        """The room placed anew by its cameras, with another up or scale if they are given. It reads no file."""
        room = replace(self, origin=self.origin if self.fixed_grid else None)
        if metres_per_unit is not None:
            room = replace(room, metres_per_unit=checked_scale(metres_per_unit, "The scale"), scale_is_known=True)
        up = self.up if up is None else checked_up(up, "Up")
        room = replace(room, up=up, quarter_turns=estimate_quarter_turns(self.stored_cameras.moved(levelling(up))))
        if "_axes" in vars(self) and (room.up, room.origin) == (self.up, self.origin):
            vars(room)["_axes"] = self._axes  # Finding the walls takes a look at the frames, and no scale.
        return room

    @cached_property
    def _axes(self) -> Float[Tensor, "3 3"]:
        """ScanNet's rooms come with their walls on the axes. Others are turned so, by a look at some frames."""
        cameras, heading = self.stored_cameras, 0.0
        level = levelling(self.up)
        if self.origin is None:
            level = levelling_by_first_camera(cameras[:1].turned(self.quarter_turns), self.up)
        if not self.fixed_grid:
            frames = frames_for_edges(len(cameras))
            heading = wall_heading(map(self.frames.color, frames), cameras[frames].moved(level))
        cos, sin = math.cos(heading), math.sin(heading)
        return level[:3, :3].T @ level.new_tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])

    @cached_property
    def data_from_room(self) -> Float[Tensor, "4 4"]:
        """A similarity: it scales too, unless the data is in metres."""
        if self.origin is not None:
            return similarity(self._axes, self.origin, 1 / self.metres_per_unit)
        uncentred = similarity(self._axes, scale=1 / self.metres_per_unit)
        return uncentred @ similarity(torch.eye(3), estimate_origin(self.stored_cameras.moved(uncentred.inverse())))

    @cached_property
    def cameras(self) -> Cameras:
        return self.stored_cameras.turned(self.quarter_turns).moved(self.data_from_room.inverse()).to(torch.float32)

    @cached_property
    def boxes(self) -> Boxes | None:
        return None if self.stored_boxes is None else self.from_data_frame(self.stored_boxes)

    @cached_property
    def points(self) -> Float[Tensor, "point 3"] | None:
        """The sparse point cloud, which is read on first use."""
        if self.read_points is None:
            return None
        return moved(torch.from_numpy(self.read_points()), self.data_from_room.inverse()).float()

    def depth(self, index: int) -> Float[np.ndarray, "depth_height depth_width"] | None:
        """A frame's depth in metres, not yet turned upright."""
        depth = self.frames.depth(index)
        return None if depth is None else depth * self.metres_per_unit

    def to_data_frame(self, boxes: Boxes) -> Boxes:
        """They are `TiltedBoxes` where the data's up is not +z."""
        return boxes.to("cpu").to(torch.float64).moved(self.data_from_room)

    def from_data_frame(self, boxes: Boxes) -> Boxes:
        return boxes.to(torch.float64).moved(self.data_from_room.inverse()).upright().to(torch.float32)


def checked_up(up: Vector, name: str) -> Vector:
    """The unit vector. `name` opens the error's message."""
    if len(up) != 3 or not 1 / MAX_SCALE < (length := math.hypot(*up)) < MAX_SCALE:
        raise DataError(f"{name} is {list(up)}, which is no direction. Give three finite numbers, not all 0.")
    x, y, z = (float(part) / length for part in up)
    return x, y, z


def checked_scale(scale: float, name: str) -> float:
    if not 1 / MAX_SCALE < scale < MAX_SCALE:
        raise DataError(f"{name} is {scale}. Give a number above 0, such as 0.001 for millimetres.")
    return float(scale)


class ObjectFrames(Protocol):
    """An object's frames as the data stores them. It can be pickled."""

    @property
    def has_depth(self) -> bool: ...

    def rgba(self, index: int) -> UInt8[np.ndarray, "height width 4"]:
        """With straight alpha. An image without alpha gets it from its background."""
        ...

    def depth(self, index: int) -> Float[np.ndarray, "height width"] | None:
        """z-depth in the data's own units, 0 on the background. None if this frame has none."""
        ...


@dataclass(frozen=True)
class Shots:
    """Named views of an object."""

    names: tuple[str, ...]
    """Each is fit to be a file's stem."""
    stored_cameras: Cameras
    """Float64, in the data's own units, for the images as stored."""
    frames: ObjectFrames | None
    """None where the images are withheld."""
    sizes: tuple[tuple[int, int], ...] | None = None
    """Each frame's width and height, where they need not all be those of `stored_cameras`."""

    def cameras(self, indices: Sequence[int]) -> Cameras:
        """The stored cameras of frames that have one size."""
        cameras = self.stored_cameras[indices]
        if self.sizes is None:
            return cameras
        (size,) = {self.sizes[index] for index in indices}
        return cameras.reframed(*size)


@dataclass(frozen=True)
class Object:
    """One object, as the data stores it. Networks see it upright, within the cube [-1, 1]^3."""

    id: str
    shots: Shots
    test_shots: Shots | None = None
    """The views that the data asks for, if it does. `shots` are then all inputs."""
    scale: float = 1.0
    """The cube's units in one of the data's."""
    scanned_surface: Callable[[], Float[np.ndarray, "point 3"]] | None = None
    """Reads points on the true surface, in the data's own units, where the data has a scan."""
    problems: tuple[str, ...] = ()
    """Faults that the reader worked around, a sentence each."""
    framed: bool = True
    """Whether the data frames it as OmniObject3D does. If not, its cube is found from its input views."""
    up: Vector = Z_UP
    """A unit vector in the data's own world."""
    pose: Float[Tensor, "4 4"] | None = None
    """The cube's axes and centre in the data's own world, where they are not that world's own."""

    def in_cube(self, data_from_object: Float[Tensor, "4 4"]) -> "Object":
        """The object with its cube where this similarity puts it."""
        scale, pose = 1 / float(scale_of(data_from_object)), data_from_object.clone()
        pose[:3, :3] *= scale
        return replace(self, scale=scale, pose=pose)

    @property
    def data_from_object(self) -> Float[Tensor, "4 4"]:
        scaling = similarity(torch.eye(3, dtype=torch.float64), scale=1 / self.scale)
        return scaling if self.pose is None else self.pose @ scaling

    def cameras(self, shots: Shots) -> Cameras:
        return self.from_data_frame(shots.stored_cameras)

    def from_data_frame(self, cameras: Cameras) -> Cameras:
        return cameras.moved(self.data_from_object.inverse()).to(torch.float32)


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
    """Their depth is a target, and never an input."""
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
