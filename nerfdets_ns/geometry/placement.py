"""Where a room stands and which way up its images are, judged from the cameras alone.

Labels play no part, so a room is placed alike whether or not it has them.
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.geometry.similarity import Vector, similarity

CAMERA_HEIGHT_METRES = 1.3
"""A hand-held camera's usual height above the floor."""
LOOK_AHEAD_METRES = 1.0
"""What is filmed lies ahead of the cameras, so their positions alone miss the side of the room that they face."""
STRAY_FRACTION = 0.02
PLAIN_SKY = 0.75
"""A frame shows which way round it is if up has this much of its length along one of the image's axes."""


def estimate_origin(cameras: Cameras) -> Vector:
    """The middle of the floor, in a world that is in metres with z up."""
    ahead = cameras.positions + LOOK_AHEAD_METRES * cameras.world_from_camera[:, :3, 2]
    points = torch.cat([cameras.positions, ahead])[:, :2]
    x, y = points.quantile(points.new_tensor([STRAY_FRACTION, 1 - STRAY_FRACTION]), dim=0).mean(0).tolist()
    return x, y, cameras.positions[:, 2].median().item() - CAMERA_HEIGHT_METRES


def estimate_quarter_turns(cameras: Cameras) -> int:
    """Clockwise turns that make most images upright. It is a vote, since a frame that faces the floor flips."""
    return int(_sky(cameras).argmax(0).bincount().argmax())


def estimate_frame_turns(cameras: Cameras) -> Int[Tensor, " view"]:
    """Clockwise turns that make each image upright. Those that leave doubt follow the vote."""
    plainness, turns = _sky(cameras).max(0)
    return turns.where(plainness > PLAIN_SKY, estimate_quarter_turns(cameras))


def levelling_by_first_camera(cameras: Cameras, up: Vector) -> Float[Tensor, "4 4"]:
    """The turn that takes up to +z and has the first camera face +y. The world's own axes play no part."""
    _, down, forward = cameras.world_from_camera[0, :3, :3].T
    z = down.new_tensor(up)
    ahead = forward if (forward @ z).abs() < 0.95 else -down
    x = torch.nn.functional.normalize(ahead.cross(z, dim=0), dim=0)
    return similarity(torch.stack([x, z.cross(x, dim=0), z]))


def _sky(cameras: Cameras) -> Float[Tensor, "4 view"]:
    """How far +z points to the top, left, bottom and right of each image."""
    up_x, up_y, _ = cameras.world_from_camera[:, 2, :3].unbind(-1)
    return torch.stack([-up_y, -up_x, up_y, up_x])
