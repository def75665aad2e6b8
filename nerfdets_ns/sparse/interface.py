"""What images and meshes need of a sparse-view network."""

from typing import Any, NamedTuple, Protocol

import torch
from jaxtyping import Float
from torch import Tensor

from nerfdets_ns.geometry.cameras import Cameras, Rays
from nerfdets_ns.scene import Views
from nerfdets_ns.sparse.hull import Hull


class Rendering(NamedTuple):
    color: Float[Tensor, "ray 3"]
    """RGB over black."""
    distance: Float[Tensor, " ray"]
    """Along the ray. It is not divided by the opacity, so an empty ray gives 0."""
    opacity: Float[Tensor, " ray"]


class SparseSettings(Protocol):
    @property
    def image_side(self) -> int: ...

    @property
    def mesh_resolution(self) -> int: ...

    @property
    def skip_empty(self) -> bool: ...


class EncodedObject(Protocol):
    @property
    def cameras(self) -> Cameras: ...

    @property
    def hull(self) -> Hull: ...


class SparseNetwork(Protocol):
    """It keeps no object: `encoded` is what its own `encode` returned."""

    use_bfloat16: bool

    @property
    def config(self) -> SparseSettings: ...

    @property
    def device(self) -> torch.device: ...

    @property
    def surface_density(self) -> float:
        """The density at which the mesh lies."""
        ...

    @property
    def smoothing_length(self) -> float:
        """The mesh loses its specks, and ripples of about this length. With 0 it stays as it is."""
        ...

    @property
    def affordable_side(self) -> int:
        """The side of an image that renders in a few seconds."""
        ...

    @property
    def rays_per_pass(self) -> int:
        """The most that `trace` is given at once."""
        ...

    def encode(self, views: Views) -> EncodedObject: ...

    def trace(self, rays: Rays, encoded: Any) -> Rendering:
        """Rays of unit length, without gradients."""
        ...

    def density(self, points: Float[Tensor, "point 3"], encoded: Any) -> Float[Tensor, " point"]:
        """For any number of points."""
        ...

    def colors(
        self, points: Float[Tensor, "point 3"], directions: Float[Tensor, "point 3"], encoded: Any
    ) -> Float[Tensor, "point 3"]:
        """For any number of points, each seen along its direction."""
        ...

    def as_trained(self, cameras: Cameras, enlargement: float = 1.0) -> Cameras:
        """The cameras as the weights know them, for images that are `enlargement` times the inputs' size."""
        ...
