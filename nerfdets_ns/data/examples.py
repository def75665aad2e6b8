"""Drawing one training example from a room: its views, its rays and the augmentation."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import floor_in_sight, rays_through
from nerfdets_ns.messages import require_settings
from nerfdets_ns.scene import Example, RayTargets, Views


@dataclass(frozen=True)
class Sampling:
    """How often training visits each room, and what a visit shows the network."""

    source_views: int = 40
    """Views that the network sees."""
    target_views: int = 10
    """Views that supply the field's rays. The network does not see them. With 0, the sources supply the rays."""
    rays: int = 2048
    """Rays a room, for the field's losses."""
    ray_border: int = 10
    """Pixels at the image's edge that supply no rays. ScanNet's are black."""
    ray_shift: float = 0.0
    """Pixels by which a ray misses its pixel's centre. NeRF-Det's weights were trained with 0.5."""
    flip: bool = True
    """Mirror the images and the room, half of the time."""
    flip_features: bool = False
    """Mirror cached features too. That is far faster than computing those of mirrored images, and not the same."""
    grid_jitter: float = 0.7
    """The standard deviation, in metres, of the grid's horizontal shift."""
    max_frames: int = 300
    """The frames of a room that training keeps. nerfdets-fast keeps more of a floor larger than a room."""
    rooms_per_step: int = 4
    """Rooms whose gradients are averaged into one update. They pass one at a time, so memory does not grow."""
    epochs: int = 18
    """The length of training, unless a number of steps is given."""
    visits_per_epoch: int = 6
    """How often an epoch visits each room."""

    def __post_init__(self) -> None:
        counts = (self.source_views, self.rays, self.max_frames, self.rooms_per_step)
        require_settings({
            "the numbers of views, rays, frames and rooms a step must be 1 or more": min(counts) >= 1,
            "the target views, the rays' border and the grid's jitter cannot be negative":
                min(self.target_views, self.ray_border, self.grid_jitter) >= 0,
        })  # fmt: skip

    def batch_size(self, rooms: int) -> int:
        return min(self.rooms_per_step, rooms)

    def steps(self, rooms: int) -> int:
        return math.ceil(self.epochs * self.visits_per_epoch * rooms / self.batch_size(rooms))


def draw_example(
    load: Callable[[list[int]], Views], frames: int, boxes: Boxes, sampling: Sampling, random: np.random.Generator
) -> Example:
    """A room with too few frames gives each of them once, as sources and targets in the usual proportion."""
    wanted = sampling.source_views + sampling.target_views
    chosen = random.permutation(frames)[:wanted].tolist()
    target_count = max(1, len(chosen) * sampling.target_views // wanted)
    views = load(chosen)
    if sampling.flip and random.random() < 0.5:
        views, boxes = views.mirrored(features=sampling.flip_features), boxes.mirrored()
    shift_x, shift_y = random.normal(0, sampling.grid_jitter, 2).tolist()
    sources = views[target_count:] if len(views) > 1 and sampling.target_views else views
    targets = draw_rays(views[:target_count], sampling.rays, sampling.ray_border, random, shift=sampling.ray_shift)
    focus = _draw_focus(views, boxes, random)
    return Example(sources, targets, boxes, focus, (shift_x, shift_y, 0.0), seed=int(random.integers(2**63)))


def _draw_focus(views: Views, boxes: Boxes, random: np.random.Generator) -> tuple[float, float]:
    """Half of the time an object, and otherwise anywhere in sight, so that the network learns empty space too."""
    if len(boxes) and random.random() < 0.5:
        x, y, _ = boxes.center[random.integers(len(boxes))].tolist()
    else:
        x, y = random.uniform(*floor_in_sight(views.cameras).numpy()).tolist()
    return x, y


def draw_rays(views: Views, count: int, border: int, random: np.random.Generator, *, shift: float = 0.0) -> RayTargets:
    """Rays through distinct pixels, and through those with known depth if there are any."""
    cameras = views.cameras
    border = min(border, cameras.width // 4, cameras.height // 4)
    eligible = np.zeros((len(views), cameras.height, cameras.width), dtype=bool)
    eligible[:, border : cameras.height - border, border : cameras.width - border] = True
    depth = torch.zeros(eligible.shape) if views.depth is None else views.depth
    measured = eligible & (depth.numpy() > 0)
    candidates = np.flatnonzero(measured if measured.any() else eligible)
    drawn = random.choice(candidates, min(count, len(candidates)), replace=False)
    view, row, column = (torch.from_numpy(axis) for axis in np.unravel_index(drawn, eligible.shape))
    rays = rays_through(torch.stack([column, row], dim=-1) + 0.5 + shift, view, cameras)
    return RayTargets(rays, views.images[view, :, row, column] / 255, depth[view, row, column])
