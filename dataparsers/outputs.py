"""One scene as Nerfstudio's own methods take it: image files, cameras within the unit cube, and seed points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.data.scene_box import SceneBox
from torch import Tensor

from nerfdets_ns.data.examples import draw_rays
from nerfdets_ns.data.frames import spread_evenly
from nerfdets_ns.data.objects import by_area, shrunk
from nerfdets_ns.dataparsers.cameras import to_nerfstudio
from nerfdets_ns.formats.images import write_image
from nerfdets_ns.formats.runs import RunFrame, split_scale, write_run_frame
from nerfdets_ns.geometry.cameras import Cameras, in_view, project
from nerfdets_ns.scene import Views

Points = tuple[Float[Tensor, "point 3"], UInt8[Tensor, "point 3"]]

SEED_POINTS, SEED_FRAMES, SEED_IMAGE_SIDE = 100_000, 50, 320
MIN_SEED_POINTS = 4
"""splatfacto sizes a Gaussian by its three nearest neighbours."""


@dataclass(frozen=True)
class Photos:
    """Some of a scene's frames."""

    frames: list[int]
    cameras: Cameras
    """Those of `frames`, in the world that our networks see."""
    load: Callable[[Sequence[int], int], Views]
    """Takes frames, and the longest side that they may have."""
    folder: Path
    """Nerfstudio reads image files, so they are written here."""
    suffix: str
    mask: Callable[[int], UInt8[np.ndarray, "height width"]] | None = None
    """Takes a frame. Where it gives 0, there is nothing to learn."""

    def image_files(self, max_side: int) -> list[Path]:
        return self._files(max_side, self.suffix, lambda frame: _pixels(self.load([frame], max_side)))

    def mask_files(self, max_side: int) -> list[Path] | None:
        if (mask := self.mask) is None:
            return None
        fitted = shrunk(self.cameras, max_side)
        # A pixel that is partly blacked out would teach a dark rim.
        return self._files(
            max_side, ".mask.png", lambda frame: by_area(mask(frame), fitted.width, fitted.height) // 255 * 255
        )

    def depth_points(self) -> Points:
        pixels = draw_rays(self._seed_views(), SEED_POINTS, 0, np.random.default_rng(0))
        known = pixels.depth > 0
        return pixels.rays.at(pixels.depth[:, None])[known, 0], (pixels.color[known] * 255).round().to(torch.uint8)

    def colored(self, points: Float[Tensor, "point 3"]) -> Points:
        """Each takes its colour from the nearest camera that faces it, or else is grey."""
        points, views = points[spread_evenly(len(points), SEED_POINTS)], self._seed_views()
        pixels, depth = project(points, views.cameras)
        distance, view = depth.where(in_view(pixels, depth, views.cameras), torch.inf).min(dim=0)
        column, row = pixels[view, torch.arange(len(points))].long().T
        colors = views.images[view, :, row.clamp(0, views.cameras.height - 1), column.clamp(0, views.cameras.width - 1)]
        return points, colors.where(distance.isfinite()[:, None], 128)

    def _seed_views(self) -> Views:
        return self.load(
            [self.frames[index] for index in spread_evenly(len(self.frames), SEED_FRAMES)], SEED_IMAGE_SIDE
        )

    def _files(self, max_side: int, suffix: str, make: Callable[[int], np.ndarray]) -> list[Path]:
        size = shrunk(self.cameras, max_side)
        files = [self.folder / f"{size.width}x{size.height}" / f"{frame:06d}{suffix}" for frame in self.frames]
        for frame, file in zip(self.frames, files, strict=True):
            if not file.exists():
                write_image(file, make(frame))
        return files


@dataclass(frozen=True)
class OneScene:
    id: str
    train: Photos
    held_out: Photos
    data_from_scene: Float[Tensor, "4 4"]
    """Float64: a rotation, a scale and a shift, from the world that our networks see."""
    middle: Float[Tensor, "3"]
    """What goes to the run's origin."""
    seeds: Sequence[Callable[[], Points | None]]
    """Sources of points on the surfaces, best first."""
    problems: Sequence[str]
    min_reach: float = 1.0
    """A metre, or half an object's side. Cameras that only turn on the spot must not blow the scene up."""

    def outputs(self, split: str, max_side: int) -> DataparserOutputs:
        """As with Nerfstudio's own parser, the farthest camera lies on the cube [-1, 1]^3."""
        positions = torch.cat([self.train.cameras.positions, self.held_out.cameras.positions])
        scale = 1 / (max((positions - self.middle).abs().max().item(), self.min_reach) or 1)
        run_from_scene = np.diag([scale, scale, scale, 1])
        run_from_scene[:3, 3] = -scale * self.middle.double().numpy()
        frame = RunFrame(self.id, run_from_scene @ self.data_from_scene.inverse().numpy())
        transform, data_scale = split_scale(frame.run_from_data)

        metadata: dict[str, Any] = {"scene": self.id}
        clouds = (read() for read in self.seeds if split == "train")
        if seeds := next((cloud for cloud in clouds if cloud and len(cloud[0]) >= MIN_SEED_POINTS), None):
            metadata |= {"points3D_xyz": ((seeds[0] - self.middle) * scale).float(), "points3D_rgb": seeds[1]}
        photos = self.train if split == "train" else self.held_out
        return _NamedOutputs(
            image_filenames=photos.image_files(max_side),
            mask_filenames=photos.mask_files(max_side),
            cameras=to_nerfstudio(shrunk(photos.cameras, max_side).shifted(-self.middle).scaled(scale)),
            scene_box=SceneBox(torch.tensor([[-1.0] * 3, [1.0] * 3])),
            metadata=metadata,
            dataparser_transform=torch.from_numpy(transform).float(),
            dataparser_scale=data_scale,
            frame=frame,
        )


@dataclass
class _NamedOutputs(DataparserOutputs):
    frame: RunFrame = field(kw_only=True)

    def save_dataparser_transform(self, path: Path) -> None:
        """With the scene's id, and in double precision, which a world far from its origin needs."""
        write_run_frame(path, self.frame)


def split_frames(count: int, max_frames: int) -> tuple[list[int], list[int]]:
    """Frames to train on, and every tenth to evaluate on. A lone frame is both."""
    frames = spread_evenly(count, max_frames)
    held_out = frames[5::10] or frames[-1:]
    return sorted(set(frames) - set(held_out)) or frames, held_out


def _pixels(view: Views) -> UInt8[np.ndarray, "height width channel"]:
    if view.alpha is None:
        return view.images[0].permute(1, 2, 0).numpy()
    # Each model composites on a background of its own, so it needs straight alpha.
    on_black = torch.cat([view.images[0], view.alpha]).permute(1, 2, 0).contiguous().numpy()
    return cv2.cvtColor(on_black, cv2.COLOR_mRGBA2RGBA)
