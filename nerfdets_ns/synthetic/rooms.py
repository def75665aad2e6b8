"""Seeded, furnished rooms with depth and boxes, made with no download."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import torch
from jaxtyping import Float, UInt8

from nerfdets_ns.geometry.boxes import turn
from nerfdets_ns.geometry.cameras import Cameras, image_rays
from nerfdets_ns.scene import Room
from nerfdets_ns.synthetic.camera_path import walk
from nerfdets_ns.synthetic.groups import CLASSES, boxes_of
from nerfdets_ns.synthetic.layout import Layout, furnish
from nerfdets_ns.synthetic.meshes import rotation
from nerfdets_ns.synthetic.renderer import Renderer

__all__ = ["CLASSES", "make_room", "room_id"]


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
    intrinsics = torch.tensor([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]], dtype=torch.float64)
    poses = torch.from_numpy(walk(rng, layout.size, boxes, frames))
    cameras = Cameras(poses, intrinsics.repeat(frames, 1, 1), width, height)

    # The room is built and rendered along the axes. Only what it reports is turned.
    world_from_room = torch.block_diag(torch.from_numpy(rotation(heading)), poses.new_ones(1, 1))
    yaw = (boxes.yaw + heading + np.pi) % (2 * np.pi) - np.pi
    return Room(
        room_id(seed, index),
        CLASSES,
        RenderedFrames(layout, lamp, cameras),
        replace(cameras, world_from_camera=world_from_room @ poses),
        replace(boxes, center=turn(boxes.center, poses.new_tensor(heading)), yaw=yaw),
    )


@dataclass(frozen=True, eq=False)
class RenderedFrames:
    layout: Layout
    lamp: Float[np.ndarray, "3"]
    cameras: Cameras
    """In the layout's frame, all with the same intrinsics."""

    @property
    def names(self) -> list[str]:
        return [f"frame_{index:04d}" for index in range(len(self.cameras))]

    @property
    def has_depth(self) -> bool:
        return True

    def color(self, index: int) -> UInt8[np.ndarray, "height width 3"]:
        return self._render(index)[0].copy()

    def depth(self, index: int) -> Float[np.ndarray, "height width"]:
        return self._render(index)[1].copy()

    def __reduce__(self) -> tuple:
        # Embree's scene cannot be pickled, and is soon made again.
        return RenderedFrames, (self.layout, self.lamp, self.cameras)

    @cached_property
    def _render(self):
        """A function from a frame's index to its colour and depth, which remembers its last answer."""
        renderer = Renderer(self.layout.mesh(), self.layout.size, self.lamp)
        cameras = self.cameras.to(torch.float32)
        poses = cameras.world_from_camera.numpy()
        unturned = replace(cameras[:1], world_from_camera=torch.eye(4)[None])
        directions = image_rays(unturned).directions.T.contiguous().numpy()

        @lru_cache(maxsize=1)
        def render(index: int) -> tuple[np.ndarray, np.ndarray]:
            turned = np.einsum("wc,cr->wr", poses[index, :3, :3], directions)
            return renderer.render(poses[index, :3, 3], turned.reshape(3, cameras.height, cameras.width))

        return render
