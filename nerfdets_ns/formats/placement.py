"""Where a room stands and which way up its images are, judged from the cameras alone.

Labels play no part, so a room is placed alike whether or not it has them.
"""

import torch

from nerfdets_ns.geometry.cameras import Cameras

CAMERA_HEIGHT_METRES = 1.3
"""A hand-held camera's usual height above the floor."""
LOOK_AHEAD_METRES = 1.0
"""What is filmed lies ahead of the cameras, so their positions alone miss the side of the room that they face."""
STRAY_FRACTION = 0.02


def estimate_origin(cameras: Cameras) -> tuple[float, float, float]:
    """The middle of the floor, in a world that is in metres with z up."""
    ahead = cameras.positions + LOOK_AHEAD_METRES * cameras.world_from_camera[:, :3, 2]
    points = torch.cat([cameras.positions, ahead])[:, :2]
    x, y = points.quantile(points.new_tensor([STRAY_FRACTION, 1 - STRAY_FRACTION]), dim=0).mean(0).tolist()
    return x, y, cameras.positions[:, 2].median().item() - CAMERA_HEIGHT_METRES


def estimate_quarter_turns(cameras: Cameras) -> int:
    """Clockwise turns that make most images upright. It is a vote, since a frame that faces the floor flips."""
    up_x, up_y, _ = cameras.world_from_camera[:, 2, :3].unbind(-1)
    sky = torch.stack([-up_y, -up_x, up_y, up_x]).argmax(0)  # Above, left, below or right.
    return int(sky.bincount().argmax())
