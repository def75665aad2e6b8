"""Which way is up in a world of unknown frame and scale, from how its cameras were held and from vertical edges."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, UInt8

from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.geometry.edges import Planes, edge_planes
from nerfdets_ns.geometry.placement import estimate_quarter_turns
from nerfdets_ns.geometry.similarity import Z_UP, Vector

SNAP_DEGREES = 3.0
ONE_FRAME_SNAP_DEGREES = 9.0
"""A few frames fix up less well, so they take more to move it off an axis."""
AXES = np.array([[0, 0, 1], [0, 0, -1], [0, 1, 0], [0, -1, 0], [1, 0, 0], [-1, 0, 0]], dtype=np.float64)
DIRECTIONS, SHORTLIST = 2000, 200
MAX_CAMERAS, MAX_EDGES = 200, 2000
ROLL = 0.1
"""How far from level a hand-held camera's sideways axis usually is, in radians."""

# Evidence is counted as log odds.
INDEPENDENT_FRAMES = 8
"""Frames resemble their neighbours, so any number of them counts as this many."""
AXIS_ODDS = (5.5, 0.0, 1.0, 1.0, 0.0, 0.0)
STORED_UPRIGHT_ODDS = 2.5
LOOKING_DOWN_ODDS = 2.5
"""Looking up loses as much. The swing outweighs upright storage, but not a world with z up."""


def held_with_z_up(cameras: Cameras) -> bool:
    """Whether the cameras alone show that +z is up. It reads no image, and says no when in doubt."""
    turns = estimate_quarter_turns(cameras)
    rotations = cameras.world_from_camera[:, :3, :3].numpy()
    sideways = rotations[:, :, turns % 2]
    spreads, axes = np.linalg.eigh(sideways.T @ sideways / len(sideways))
    # The sideways axes of cameras that all face one way are level under any pitch.
    pinned = spreads[1] > 0.02 + 4 * spreads[0]
    right_way_round = turns == 0 or rotations[:, 2, 2].mean() < -0.05
    return bool(pinned and right_way_round and abs(axes[2, 0]) > math.cos(math.radians(SNAP_DEGREES)))


def find_up(
    cameras: Cameras,
    images: Iterable[UInt8[np.ndarray, "height width 3"]],
    their_cameras: Cameras,
    *,
    favour_axes: bool,
) -> Vector:
    """A unit vector, from all the cameras and some of their images. Near an axis of the world, it is that axis."""
    poses = cameras.world_from_camera[:: math.ceil(len(cameras) / MAX_CAMERAS)].numpy()
    planes = [_thinned(*each) for each in edge_planes(images, their_cameras) if len(each[1])]
    directions = np.concatenate([AXES, _sphere(DIRECTIONS)])
    odds = _camera_odds(directions, poses) + favour_axes * np.pad(AXIS_ODDS, (0, DIRECTIONS))
    # Edges are as sure of the walls' directions and of down as of up, so they only choose among the likely.
    likely = np.argsort(-odds)[:SHORTLIST]
    best = likely[(odds[likely] + _edge_odds(directions[likely], planes)).argmax()]
    up = _refined(directions[best], poses, planes)
    nearest = AXES[(AXES @ up).argmax()]
    snap = max(SNAP_DEGREES, favour_axes * ONE_FRAME_SNAP_DEGREES / math.sqrt(len(poses)))
    x, y, z = (nearest if nearest @ up > math.cos(math.radians(snap)) else up).tolist()
    return x, y, z


def up_from_cameras(cameras: Cameras) -> Vector:
    """For photos of an object, whose edges need not be vertical."""
    return Z_UP if held_with_z_up(cameras) else find_up(cameras, (), cameras[:0], favour_axes=True)


def _camera_odds(ups: Float[np.ndarray, "up 3"], poses: Float[np.ndarray, "view 4 4"]) -> Float[np.ndarray, " up"]:
    """People hold a camera with little roll and mostly one way round, look down more than up, and walk on a level."""
    x, y, forward = (ups @ poses[:, :3, axis].T for axis in range(3))
    sky, roll = np.stack([-y, -x, y, x]), np.stack([x, y, x, y])  # For each way round that a frame may be stored.
    fit = (1 + (roll / ROLL) ** 2) ** -2 * (0.02 + sky.clip(min=0)) + 1e-4
    holding = INDEPENDENT_FRAMES * np.log(fit + 0.05 * fit.sum(0)).mean(-1)
    holding[0] += STORED_UPRIGHT_ODDS
    looking_down = LOOKING_DOWN_ODDS * (-forward.mean(-1) / 0.15).clip(-1, 1)
    walk = poses[:, :3, 3] - poses[:, :3, 3].mean(0)
    climb = ((ups @ walk.T) ** 2).sum(-1) / max((walk**2).sum(), 1e-30)
    return holding.max(0) + looking_down - np.log(climb + 0.05)


def _edge_odds(ups: Float[np.ndarray, "up 3"], planes: Sequence[Planes]) -> Float[np.ndarray, " up"]:
    """The plane of a vertical edge holds up. Summing logarithms asks the images to agree."""
    odds = np.zeros(len(ups))
    for normals, weights in planes:
        odds += INDEPENDENT_FRAMES / len(planes) * np.log(_bell(ups @ normals, 0.05) @ weights + 0.05)
    return odds


def _refined(
    up: Float[np.ndarray, "3"], poses: Float[np.ndarray, "view 4 4"], planes: Sequence[Planes]
) -> Float[np.ndarray, "3"]:
    """The direction most nearly square to the normals and camera axes that are nearly square to it already."""
    across = np.concatenate([poses[:, :3, 0], poses[:, :3, 1]]).T
    for width in np.geomspace(0.06, 0.02, 20):
        # The cameras count for little: they settle what the edges leave open. What both leave open stays as it is.
        scatter = 0.01 * (across * _bell(up @ across, ROLL)) @ across.T / len(poses) - 1e-5 * np.outer(up, up)
        for normals, weights in planes:
            scatter += (normals * weights * _bell(up @ normals, width)) @ normals.T / len(planes)
        least = np.linalg.eigh(scatter)[1][:, 0]
        up = least if least @ up > 0 else -least
    return up


def _thinned(normals: Float[np.ndarray, "3 edge"], strength: Float[np.ndarray, " edge"]) -> Planes:
    """Fewer edges, with weights that sum to 1."""
    step = math.ceil(len(strength) / MAX_EDGES)
    return normals[:, ::step], strength[::step] / strength[::step].sum()


def _bell(values: Float[np.ndarray, "*shape"], width: float) -> Float[np.ndarray, "*shape"]:
    return np.exp(-0.5 * (values / width) ** 2)


def _sphere(count: int) -> Float[np.ndarray, "count 3"]:
    """Evenly spread directions, on Fibonacci's spiral."""
    z, angle = 1 - (2 * np.arange(count) + 1) / count, math.pi * (3 - math.sqrt(5)) * np.arange(count)
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z])
