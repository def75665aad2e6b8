"""An object's views at the network's size, the choice of inputs and targets, and its true surface."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8

from nerfdets_ns.data.frames import ImageSize, farthest_first
from nerfdets_ns.formats.meshes import Mesh
from nerfdets_ns.geometry.aiming import upright_cube
from nerfdets_ns.geometry.boxes import moved
from nerfdets_ns.geometry.cameras import Cameras, rays_through
from nerfdets_ns.geometry.similarity import levelling
from nerfdets_ns.messages import DataError
from nerfdets_ns.metrics.surfaces import SPACING, chamfer, surface_points, thin
from nerfdets_ns.scene import Object, Shots, Views

DEFAULT_VIEWS = 3
MANY_FRAMES = 50
"""From this many on, OmniObject3D's views are chosen as the challenge's baseline does."""
MAX_DEPTH_POINTS = 1_000_000
SIZING_POINTS = 20_000


@dataclass(frozen=True)
class ViewChoice:
    inputs: list[int]
    """Into the object's `shots`."""
    target_shots: Shots
    targets: list[int]
    """Into `target_shots`."""


def load_shots(obj: Object, shots: Shots, indices: Sequence[int], max_side: int, *, depth: bool = True) -> Views:
    """Composited on black and shrunk to at most `max_side`, in the unit cube.

    Depth is 0 wherever a pixel is not wholly on the object. Alpha tells the background from the silhouette.
    """
    if (frames := shots.frames) is None:
        raise DataError(f"{obj.id}: the images of these views are withheld. Put the challenge's test/ beside train/.")
    cameras = shrunk(obj.from_data_frame(shots.cameras(indices)), max_side)
    images = np.zeros((len(indices), cameras.height, cameras.width, 4), np.uint8)
    depths = np.zeros(images.shape[:3], np.float32) if depth and frames.has_depth else None
    for place, index in enumerate(indices):
        rgba = _checked(frames.rgba(index), obj, shots, index)
        images[place] = by_area(on_black(rgba), cameras.width, cameras.height)
        if depths is not None and (stored := frames.depth(index)) is not None:
            solid = (_checked(stored, obj, shots, index) > 0) & (rgba[..., 3] == 255)
            # NaN spreads to every pixel that would average the object with its background.
            small = by_area(np.where(solid, stored, np.float32("nan")), cameras.width, cameras.height)
            depths[place] = np.nan_to_num(small) * obj.scale
    return replace(rgba_views(cameras, images), depth=None if depths is None else torch.from_numpy(depths))


def rgba_views(cameras: Cameras, images: UInt8[np.ndarray, "view height width 4"]) -> Views:
    """From images that are on black already."""
    channels = torch.from_numpy(images).permute(0, 3, 1, 2)
    return Views(cameras, channels[:, :3].contiguous(), alpha=channels[:, 3].contiguous())


def shrunk(cameras: Cameras, max_side: int) -> Cameras:
    return cameras if max(cameras.width, cameras.height) <= max_side else ImageSize(max_side, max_side).fit(cameras)


def on_black(rgba: UInt8[np.ndarray, "height width 4"]) -> UInt8[np.ndarray, "height width 4"]:
    return cv2.cvtColor(rgba, cv2.COLOR_RGBA2mRGBA)


def by_area(image: np.ndarray, width: int, height: int) -> np.ndarray:
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def choose_views(obj: Object, views: int | None) -> ViewChoice:
    """`views` inputs, or as many as there are, and targets that are none of them. There may be no targets."""
    positions = obj.shots.stored_cameras.positions.numpy()
    if obj.test_shots is not None:
        return ViewChoice(list(range(len(positions)))[:views], obj.test_shots, list(range(len(obj.test_shots.names))))
    views = min(views or DEFAULT_VIEWS, len(positions))
    if len(positions) < MANY_FRAMES or not obj.framed:
        order = _farthest_first(positions, start=0)
        return ViewChoice(order[:views], obj.shots, order[max(views, DEFAULT_VIEWS) :][:5])
    # The baseline's inputs all see one side, that of camera 50, and its ten targets lie all around.
    anchor = positions[min(50, len(positions) - 1)]
    near = np.linalg.norm(positions - anchor, axis=1).argsort(kind="stable")[: max(30, views)]
    inputs = near[_farthest_first(positions[near])[:views]].tolist()
    others = [index for index in _farthest_first(positions) if index not in inputs]
    return ViewChoice(inputs, obj.shots, others[max(16 - views, 0) :][:10])


def true_surface(obj: Object) -> Float[np.ndarray, "point 3"] | None:
    """Points in the data's own units, from the scan or else the depth maps, which miss what no camera sees."""
    if obj.scanned_surface is not None:
        points = obj.scanned_surface()
    else:
        points = np.concatenate([_unprojected(obj, shots) for shots in (obj.shots, obj.test_shots) if shots])
    # The margin spares the challenge's own points, which were thinned before they were rounded.
    return thin(points, SPACING / obj.scale * (1 - 1e-4)) if len(points) else None


def sized_by_depth(obj: Object) -> Object:
    """An object that its data does not frame, at the scale at which its true surface fills the unit cube."""
    if obj.framed or not len(points := torch.from_numpy(_unprojected(obj, obj.shots))):
        return obj
    _, _, half = upright_cube(moved(points[:: len(points) // SIZING_POINTS + 1], levelling(obj.up)))
    return replace(obj, scale=1 / (half or 1))


def score_mesh(mesh: Mesh, truth_points: Float[np.ndarray, "point 3"], scale: float) -> dict[str, float]:
    """Chamfer distances in the unit cube, from a surface and points in the data's own units.

    A point cloud is scored as it is, as a submission to the challenge would be.
    """
    vertices = mesh.vertices * scale
    sampled = len(mesh.faces) and np.isfinite(vertices).all()
    return chamfer(surface_points(vertices, mesh.faces) if sampled else vertices, truth_points * scale)


def _unprojected(obj: Object, shots: Shots) -> Float[np.ndarray, "point 3"]:
    clouds, random = [np.zeros((0, 3))], np.random.default_rng(0)
    for index in range(len(shots.names)):
        if shots.frames is None or (depth := shots.frames.depth(index)) is None:
            continue
        seen = np.argwhere(_checked(depth, obj, shots, index) > 0)
        seen = seen[random.permutation(len(seen))[: MAX_DEPTH_POINTS // len(shots.names)]]
        pixels = torch.from_numpy(seen[:, ::-1] + 0.5)
        rays = rays_through(pixels, torch.full((len(seen),), index), shots.stored_cameras)
        clouds.append(rays.at(torch.from_numpy(depth[tuple(seen.T)])[:, None])[:, 0].numpy())
    return np.concatenate(clouds)


def _farthest_first(positions: Float[np.ndarray, "view 3"], start: int | None = None) -> list[int]:
    """Unless given, the first is the farthest from the centroid."""
    if start is None:
        start = int(np.linalg.norm(positions - positions.mean(axis=0), axis=1).argmax())
    return list(farthest_first(positions, start))


def _checked(image: np.ndarray, obj: Object, shots: Shots, index: int) -> np.ndarray:
    cameras = shots.cameras([index])
    if image.shape[:2] != (cameras.height, cameras.width):
        raise DataError(
            f"{obj.id}: the {'depth' if image.ndim == 2 else 'image'} of frame {shots.names[index]} is "
            f"{image.shape[1]} x {image.shape[0]}, but the first image is {cameras.width} x {cameras.height}. "
            "Store all of an object's frames at one size."
        )
    return image
