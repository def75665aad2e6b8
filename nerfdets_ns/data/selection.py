"""Choosing, from any number of frames, sharp ones that cover the space."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from nerfdets_ns.data.frames import ImageSize, farthest_first, load_views, spread_evenly
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.scene import Room, Views

CELL_METRES = 1.0
ROOM_CELLS, LARGE_ROOM_CELLS = 15, 40
"""How many cells the cameras of a usual room, and of a large one, stand in or face."""
MAX_VIEWS = 2000
CANDIDATES_PER_VIEW = 3
"""Only so many frames are decoded for each one that is wanted."""
GROUPS_PER_VIEW = 1.3


def room_views(room: Room, count: int, size: ImageSize, *, best: bool) -> tuple[list[int], Views]:
    """Evenly spread frames or, with `best`, sharp ones that cover the space, and more of them on a large floor."""
    if best:
        return choose_views(room, views_needed(room.cameras, count), size)
    frames = spread_evenly(len(room.cameras), count)
    return frames, load_views(room, frames, size)


def views_needed(cameras: Cameras, per_room: int) -> int:
    """`per_room` for anything up to a large room, rising beyond that to be in proportion to the floor."""
    places = torch.cat([cameras.positions, cameras.positions + cameras.world_from_camera[:, :3, 2]])
    cells = len((places[:, :2] / CELL_METRES).floor().unique(dim=0))
    rooms = min(cells / ROOM_CELLS, 1 + 3 * (cells - LARGE_ROOM_CELLS) / ROOM_CELLS)
    return max(per_room, min(MAX_VIEWS, round(per_room * rooms)))


def choose_views(room: Room, count: int, size: ImageSize, among: list[int] | None = None) -> tuple[list[int], Views]:
    """The frames in their own order, and their views. The choice depends on neither the world's axes nor its scale."""
    frames = torch.arange(len(room.cameras)) if among is None else torch.tensor(among)
    cameras = room.cameras[frames]
    spread = (cameras.positions - cameras.positions.mean(0)).norm(dim=-1).mean().clamp(min=1e-9)
    # More views cover more floor, so a step counts for more among them.
    poses = torch.cat([cameras.positions / spread * (count / 200) ** 0.5, cameras.world_from_camera[:, :3, 2]], dim=-1)
    candidates = _spread_out(poses, CANDIDATES_PER_VIEW * count)
    views = load_views(room, frames[candidates].tolist(), size)
    if len(views) <= count:
        return frames[candidates].tolist(), views
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        detail = torch.tensor(list(pool.map(_detail, views.images.permute(0, 2, 3, 1).numpy())))
    # The sharpest frame of each group, less the blankest. Other pixels then change one choice, and not all after it.
    poses = poses[candidates]
    group = torch.cdist(poses, poses[_spread_out(poses, round(GROUPS_PER_VIEW * count))]).argmin(1)
    is_best = detail == detail.new_zeros(len(poses)).scatter_reduce(0, group, detail, "amax")[group]
    chosen = (detail + is_best).topk(count).indices.sort().values
    return frames[candidates][chosen].tolist(), views[chosen]


def _spread_out(poses: Float[Tensor, "view 6"], count: int) -> list[int]:
    return sorted(islice(farthest_first(poses.numpy(), start=0, decimals=4), count))


def _detail(image: UInt8[np.ndarray, "height width 3"]) -> float:
    """Near 0 for a blank wall or a blur, and near 1 where sharp edges are everywhere."""
    edges = np.abs(cv2.Laplacian(cv2.cvtColor(np.ascontiguousarray(image), cv2.COLOR_RGB2GRAY), cv2.CV_32F))
    return float(np.tanh(cv2.resize(edges, (8, 8), interpolation=cv2.INTER_AREA) / 8).mean())
