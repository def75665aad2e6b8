"""Finds the cube of an object that may lie anywhere, and shows it to the network as OmniObject3D would."""

import logging
import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.data.objects import by_area, on_black, rgba_views
from nerfdets_ns.formats.reading import such_as
from nerfdets_ns.geometry.aiming import (
    Cones,
    distance_looked_at,
    meeting_point,
    silhouette_cone,
    studio_cameras,
    upright_cube,
)
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.geometry.similarity import levelling, similarity
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Object, Views
from nerfdets_ns.sparse.hull import Hull

log = logging.getLogger(__name__)
Photo = UInt8[np.ndarray, "height width 4"]
BALL_MARGIN = 1.05
"""No view need show an object at its full length."""
CARVING_SIDE, CARVING_CELLS = 320, 48
MAX_WARP_SIDE = 4096


def frame_object(obj: Object, inputs: Sequence[int], side: int) -> tuple[Object, Views]:
    """The object in its cube, and the input views for the network. It reads no other view's image."""
    assert obj.shots.frames is not None
    photos = [on_black(obj.shots.frames.rgba(index)) for index in inputs]
    centre, radius = _ball(obj, inputs, _cones(obj, inputs, photos))
    x, y, z = centre.tolist()
    obj = obj.in_cube(similarity(levelling(obj.up)[:3, :3].T, (x, y, z), BALL_MARGIN * radius))

    # Training's objects touch their cube and not a ball, so a box that only filled the ball would be too small.
    axis = torch.linspace(-1, 1, CARVING_CELLS)
    points = torch.cartesian_prod(axis, axis, axis)
    points = points[points.norm(dim=-1) <= 1]
    points = points[Hull.of(_studio_views(obj, inputs, photos, CARVING_SIDE)).contains(points)]
    if not len(points):
        raise _apart(obj, inputs)
    axes, middle, half = upright_cube(points.double())
    x, y, z = middle.tolist()
    obj = obj.in_cube(obj.data_from_object @ similarity(axes, (x, y, z), half + 1 / CARVING_CELLS))
    return obj, _studio_views(obj, inputs, photos, side)


def _cones(obj: Object, inputs: Sequence[int], photos: Sequence[Photo]) -> Cones:
    cones, cut = [], []
    for index, photo in zip(inputs, photos, strict=True):
        silhouette, name = photo[..., 3] > photo[..., 3].max() // 2, obj.shots.names[index]
        if not silhouette.any():
            raise DataError(f"{obj.id}: the mask or alpha of {name} is empty. Make it white on the object.")
        if silhouette[[0, -1]].any() or silhouette[:, [0, -1]].any():
            cut.append(name)
        cones.append(silhouette_cone(silhouette, obj.shots.cameras([index])))
    if cut:
        log.warning(
            "%s: the object reaches the edge of %s, so its size is a guess. A mask must be white on the object alone.",
            obj.id,
            such_as(cut),
        )
    return Cones(*map(torch.cat, zip(*cones, strict=True)))


def _ball(obj: Object, inputs: Sequence[int], cones: Cones) -> tuple[Float[Tensor, "3"], float]:
    """The centre and radius of a ball that holds the object, in the data's own world."""
    if (centre := meeting_point(cones)) is None:
        centre = cones.tips[0] + _distance(obj, inputs[0], cones) * cones.axes[0]
    offsets = centre - cones.tips
    distances = (offsets * cones.axes).sum(-1)
    radius, misses = (distances * cones.sines).max(), offsets.cross(cones.axes, dim=-1).norm(dim=-1)
    if (distances <= 0).any() or misses.max() > radius:
        raise _apart(obj, inputs)
    return centre, float((distances * cones.sines + misses).max())


def _distance(obj: Object, index: int, cones: Cones) -> float:
    """To the centre of an object that is seen from one place."""
    assert obj.shots.frames is not None
    axis, sine = cones.axes[0], float(cones.sines[0])
    if (depth := obj.shots.frames.depth(index)) is not None and depth.any():
        slant = float(obj.shots.stored_cameras.world_from_camera[index, :3, 2] @ axis)
        # What is seen lies about half a radius before the centre.
        return float(np.median(depth[depth > 0])) / slant / (1 - sine / 2)
    if distance := distance_looked_at(cones.tips[0], axis, obj.shots.stored_cameras):
        return distance
    log.warning("%s: one viewpoint does not show the object's size, so it is taken to be 2 units across.", obj.id)
    return 1 / sine


def _apart(obj: Object, inputs: Sequence[int]) -> DataError:
    return DataError(
        f"{obj.id}: the silhouettes in {such_as([obj.shots.names[index] for index in inputs])} are not of one object "
        "before the cameras. Check the masks, and that the poses are camera-to-world: in OpenGL axes in "
        "transforms.json, and in OpenCV's in arrays."
    )


def _studio_views(obj: Object, inputs: Sequence[int], photos: Sequence[Photo], side: int) -> Views:
    real = obj.shots.stored_cameras[inputs].moved(obj.data_from_object.inverse())
    studio = studio_cameras(real, side)
    images = [_seen_by(studio[[view]], photo, real[[view]]) for view, photo in enumerate(photos)]
    return rgba_views(studio.to(torch.float32), np.stack(images))


def _seen_by(camera: Cameras, photo: Photo, its_camera: Cameras) -> Photo:
    """What a camera at the same place sees. It is warped at the photo's resolution and then shrunk, not to alias."""
    finer = math.ceil(its_camera.intrinsics[0, 0, 0] / camera.intrinsics[0, 0, 0])
    side = camera.width * max(1, min(finer, MAX_WARP_SIDE // camera.width))
    # OpenCV centres its pixels on integers.
    new, old = (each.reframed(1, 1, shift=-0.5) for each in (camera.resized(side, side), its_camera))
    turn = old.world_from_camera[0, :3, :3].inverse() @ new.world_from_camera[0, :3, :3]
    old_from_new = (old.intrinsics[0] @ turn @ new.intrinsics[0].inverse()).numpy()
    # An object that the photo's edge cuts goes on beyond it. Black there would carve it from the other views too.
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpPerspective(photo, old_from_new, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return by_area(warped, camera.width, camera.height)
