"""Plain seeded rooms with depth and boxes, made with no download. The more lifelike ones are in `furnished`."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from jaxtyping import Float

from nerfdets_ns.geometry.boxes import turn
from nerfdets_ns.scene import Room
from nerfdets_ns.synthetic.camera_path import cameras_at, walk
from nerfdets_ns.synthetic.frames import RenderedFrames, Shoot
from nerfdets_ns.synthetic.groups import CLASSES, boxes_of, mesh_of
from nerfdets_ns.synthetic.layout import Layout, furnish
from nerfdets_ns.synthetic.meshes import rotation
from nerfdets_ns.synthetic.renderer import Renderer


def room_id(seed: int, index: int) -> str:
    return f"room_{seed}_{index:04d}"


def make_room(seed: int, index: int, *, frames: int = 40, width: int = 320, height: int = 240) -> Room:
    """A room that depends on `seed` and `index` alone. Its frames are rendered when they are asked for."""
    rng = np.random.default_rng([seed, index])
    layout = furnish(rng)
    boxes = boxes_of(layout.pieces)
    lamp = layout.size * rng.uniform([-0.35, -0.35, 0.8], [0.35, 0.35, 0.9])
    heading = rng.uniform(-np.pi, np.pi)
    focal = width / 2 / np.tan(np.radians(rng.uniform(60, 70)) / 2)
    cameras = cameras_at(walk(rng, layout.size, boxes, frames), focal, width, height)

    # The room is built and rendered along the axes. Only what it reports is turned.
    poses = cameras.world_from_camera
    world_from_room = torch.block_diag(torch.from_numpy(rotation(heading)), poses.new_ones(1, 1))
    yaw = (boxes.yaw + heading + np.pi) % (2 * np.pi) - np.pi
    return Room(
        room_id(seed, index),
        CLASSES,
        RenderedFrames(cameras, partial(_shooter, layout, lamp)),
        replace(cameras, world_from_camera=world_from_room @ poses),
        replace(boxes, center=turn(boxes.center, poses.new_tensor(heading)), yaw=yaw),
    )


def _shooter(layout: Layout, lamp: Float[np.ndarray, "3"]) -> Shoot:
    renderer = Renderer(mesh_of(layout.pieces), layout.size, lamp)
    return lambda _, origin, directions: renderer.render(origin, directions)
