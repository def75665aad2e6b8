"""Seeded objects, framed as OmniObject3D frames its scans: generated shapes, or a user's own meshes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8

from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.geometry.studio import FIELD_OF_VIEW
from nerfdets_ns.scene import Object, Shots
from nerfdets_ns.synthetic.assets import load_asset, varied
from nerfdets_ns.synthetic.camera_path import cameras_at, orbit
from nerfdets_ns.synthetic.materials import pick
from nerfdets_ns.synthetic.meshes import rotation
from nerfdets_ns.synthetic.models import Model
from nerfdets_ns.synthetic.shapes import SHAPES
from nerfdets_ns.synthetic.studio import Studio

OBJECTS_PER_SEED = 100_000
"""Ids are unique across seeds while indices stay below this."""


def object_category(index: int, assets: Sequence[Path] = ()) -> str:
    if assets:
        return _plain_name(assets[index % len(assets)].parent.resolve().name)
    return list(SHAPES)[index % len(SHAPES)]


def object_id(seed: int, index: int, assets: Sequence[Path] = ()) -> str:
    stem = f"_{_plain_name(assets[index % len(assets)].stem)}" if assets else ""
    return f"{object_category(index, assets)}{stem}_{seed * OBJECTS_PER_SEED + index:05d}"


def make_object(seed: int, index: int, *, views: int = 24, size: int = 200, assets: Sequence[Path] = ()) -> Object:
    """An object that depends on `seed` and `index` alone. Its frames are rendered when they are asked for.

    With `assets` it shows each of them in turn: as they are on the first lap, and varied on later ones.
    """
    rng, camera_rng = (np.random.default_rng([seed, index, stream]) for stream in (1, 2))
    if assets:
        model = load_asset(assets[index % len(assets)])
        model = model if index < len(assets) else varied(rng, model)
    else:
        yaw = pick(rng, rng.normal(0, 0.1), rng.uniform(0, 2 * np.pi))
        model = SHAPES[object_category(index)](rng).transformed(rotation(yaw))
    cameras = cameras_at(orbit(camera_rng, views), size / 2 / np.tan(FIELD_OF_VIEW / 2), size, size)
    names = tuple(f"r_{view}" for view in range(views))
    return Object(object_id(seed, index, assets), Shots(names, cameras, StudioFrames(model.fitted(), cameras)))


@dataclass(frozen=True, eq=False)
class StudioFrames:
    model: Model
    cameras: Cameras
    """Square, and all with the same intrinsics."""

    @property
    def has_depth(self) -> bool:
        return True

    def rgba(self, index: int) -> UInt8[np.ndarray, "height width 4"]:
        return self._render(index)[0].copy()

    def depth(self, index: int) -> Float[np.ndarray, "height width"]:
        return self._render(index)[1].copy()

    def __reduce__(self) -> tuple:
        # Embree's scene cannot be pickled, and is soon made again.
        return StudioFrames, (self.model, self.cameras)

    @cached_property
    def _render(self) -> Callable[[int], tuple[UInt8[np.ndarray, "size size 4"], Float[np.ndarray, "size size"]]]:
        """From a frame's index to its colour and depth. It remembers its last answer."""
        studio = Studio(self.model, self.cameras.intrinsics[0].numpy(), self.cameras.width)
        poses = self.cameras.world_from_camera.numpy()
        return lru_cache(maxsize=1)(lambda index: studio.render(poses[index]))


def _plain_name(name: str) -> str:
    """One short, visible part of a path, whatever the name holds."""
    return re.sub(r"[^\w-]+", "_", name).strip("_-").encode()[:80].decode(errors="ignore") or "object"
