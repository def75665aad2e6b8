"""Where photos are taken from: on one walk round a room with a phone, or on a sphere about an object."""

import numpy as np
import torch
from jaxtyping import Float
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from nerfdets_ns.geometry.boxes import Boxes, turn
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.geometry.studio import CAMERA_DISTANCE

ELBOW_ROOM_METRES = 0.28
BEST_DISTANCE_METRES = 2.7


def walk(rng: Generator, size: Float[np.ndarray, "3"], boxes: Boxes, frames: int) -> Float[np.ndarray, "view 4 4"]:
    """World-from-camera poses in a room of this size, centred on the origin."""
    positions = _positions(rng, size, boxes, frames)
    x, y, z = (_targets(rng, positions, boxes) - positions).T
    heading = np.arctan2(y, x) + rng.normal(0, 0.12, frames)
    pitch = (np.arctan2(z, np.hypot(x, y)) + rng.normal(0, 0.04, frames)).clip(-0.48, -0.1)
    return poses_from(positions, heading, pitch, rng.normal(0, 0.03, frames))


def orbit(rng: Generator, views: int) -> Float[np.ndarray, "view 4 4"]:
    """World-from-camera poses that face the origin, drawn as OmniObject3D draws them: none sees the underside."""
    turn_fraction, height = rng.random((views, 2)).T
    azimuth, elevation = 2 * np.pi * turn_fraction, np.radians(7.125) + np.arcsin(height)
    directions = [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)]
    return poses_from(CAMERA_DISTANCE * np.stack(directions, axis=1), azimuth + np.pi, -elevation, np.zeros(views))


def poses_from(
    positions: Float[np.ndarray, "view 3"],
    heading: Float[np.ndarray, " view"],
    pitch: Float[np.ndarray, " view"],
    roll: Float[np.ndarray, " view"],
) -> Float[np.ndarray, "view 4 4"]:
    # Unturned, an OpenCV camera looks straight up, with the top of its image towards -y.
    angles = np.stack([heading - np.pi / 2, pitch - np.pi / 2, roll], axis=1)
    poses = np.tile(np.eye(4), (len(positions), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_euler("ZXZ", angles).as_matrix(), positions
    return poses


def cameras_at(poses: Float[np.ndarray, "view 4 4"], focal: float, width: int, height: int) -> Cameras:
    """All with one centred lens, in float64."""
    intrinsics = torch.tensor([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]], dtype=torch.float64)
    return Cameras(torch.from_numpy(poses), intrinsics.repeat(len(poses), 1, 1), width, height)


def _positions(rng: Generator, size: Float[np.ndarray, "3"], boxes: Boxes, frames: int) -> Float[np.ndarray, "view 3"]:
    """The free places nearest to a loop that follows the walls, from where the most is seen."""
    half = size[:2] / 2 - ELBOW_ROOM_METRES
    spots = np.column_stack([rng.uniform(-half, half, (1000, 2)), np.full(1000, 0.3)])
    clearance = _distances(spots, boxes).min(1)
    spots = spots[clearance >= min(ELBOW_ROOM_METRES, np.quantile(clearance, 0.9)), :2]
    angle = rng.uniform(0, 2 * np.pi) + rng.choice([-1, 1]) * np.linspace(0, 2 * np.pi, frames, endpoint=False)
    loop = half * np.column_stack([np.cos(angle), np.sin(angle)]) * rng.uniform(0.75, 1.05, (frames, 1))
    nearest = np.linalg.norm(loop[:, None] - spots, axis=-1).argmin(1)
    height = 1.35 + 0.17 * np.sin(3 * angle) + rng.uniform(-0.08, 0.08, frames)
    return np.column_stack([spots[nearest], height])


def _targets(rng: Generator, positions: Float[np.ndarray, "view 3"], boxes: Boxes) -> Float[np.ndarray, "view 3"]:
    """What each photo is aimed at: a piece across the room, in plain sight, that has had few photos so far."""
    centers = boxes.center.numpy()
    sights = centers - positions[:, None]
    along_sights = positions[:, None, None] + np.linspace(0.05, 0.95, 12)[:, None] * sights[:, :, None]
    in_the_way = (_distances(along_sights, boxes) < 0.08).any(2) & ~np.eye(len(boxes), dtype=bool)
    too_near = (BEST_DISTANCE_METRES - np.linalg.norm(sights[..., :2], axis=-1)).clip(min=0)
    costs = 2 * in_the_way.sum(2) + 2 * too_near**2 + rng.uniform(0, 0.5, too_near.shape)
    photos, chosen = np.zeros(len(boxes)), np.zeros(len(positions), int)
    for view in rng.permutation(len(positions)):
        chosen[view] = (costs[view] + photos * 30 / len(positions)).argmin()
        photos[chosen[view]] += 1
    # Aiming a little towards the middle fills the picture with room rather than wall.
    return centers[chosen] * [0.8, 0.8, 1]


def _distances(points: Float[np.ndarray, "*point 3"], boxes: Boxes) -> Float[np.ndarray, "*point box"]:
    local = turn(torch.from_numpy(points)[..., None, :] - boxes.center, -boxes.yaw)
    return (local.abs() - boxes.size / 2).clamp(min=0).norm(dim=-1).numpy()
