"""`reconstruct` for photos that are in memory. It writes no files."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8
from numpy.typing import ArrayLike

from nerfdets_ns.formats.arrays import Arrays, cameras_from_arrays
from nerfdets_ns.formats.meshes import Mesh
from nerfdets_ns.formats.object_arrays import object_from_arrays
from nerfdets_ns.formats.splats import Splats
from nerfdets_ns.formats.up import parse_up
from nerfdets_ns.geometry.similarity import Vector
from nerfdets_ns.jobs.common import Precision, prepared
from nerfdets_ns.sparse.config import FineTuning
from nerfdets_ns.sparse.reconstruction import Reconstruction, reconstruct_object
from nerfdets_ns.sparse.storage import load_network


class Renders(NamedTuple):
    images: UInt8[np.ndarray, "view height width 3"]
    """RGB on black."""
    depth: Float[np.ndarray, "view height width"]
    """z-depth in the poses' units, 0 on the background."""


@dataclass(frozen=True)
class ReconstructedObject:
    """It lies in the world of the poses that it was made from."""

    _reconstruction: Reconstruction

    def render(self, intrinsics: ArrayLike, world_from_camera: ArrayLike, *, width: int, height: int) -> Renders:
        """The cameras are given as to `reconstruct_arrays`."""
        cameras = cameras_from_arrays(intrinsics, world_from_camera, (width, height))
        images, depths = zip(*(self._reconstruction.render(cameras[[i]]) for i in range(len(cameras))), strict=True)
        return Renders(np.stack(images), np.stack(depths))

    def mesh(self) -> Mesh:
        """The surface: `vertices`, `faces` and the vertices' `colors`."""
        return self._reconstruction.mesh()

    def splats(self, *, refine: bool = True) -> Splats:
        """Gaussians with `centers`, `rotations`, `scales`, `opacities` and `colors`. On CUDA, gsplat refines them."""
        return self._reconstruction.splats(refine=refine)


def reconstruct_arrays(
    images: Arrays,
    intrinsics: ArrayLike,
    world_from_camera: ArrayLike,
    weights: Path | str | None = None,
    *,
    masks: Arrays | None = None,
    up: Vector | str | None = None,
    fine_tune: int = 0,
    device: str | None = None,
    precision: Precision = "auto",
) -> ReconstructedObject:
    """Rebuilds an object from all of the photos given. It may lie anywhere in their world, at any scale.

    `images` are uint8 RGB or RGBA, height x width x channel, and may differ in size. `masks` are above 0.5 on the
    object; with neither masks nor alpha, GrabCut finds it. `intrinsics` is 3 x 3 or views x 3 x 3, in pixels, with
    the first pixel's centre at (0.5, 0.5). `world_from_camera` is views x 4 x 4, in OpenCV's camera axes.
    """
    obj = object_from_arrays(images, intrinsics, world_from_camera, masks, parse_up(up) if isinstance(up, str) else up)
    network = prepared(load_network(weights), device, precision)
    return ReconstructedObject(reconstruct_object(network, obj, len(obj.shots.names), FineTuning(fine_tune)))
