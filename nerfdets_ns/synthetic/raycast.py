"""The first triangle that each ray meets, by Embree."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int


@dataclass(frozen=True)
class Hits:
    triangle: Int[np.ndarray, " ray"]
    """-1 where the ray meets nothing."""
    distance: Float[np.ndarray, " ray"]
    """In lengths of the ray's direction."""
    weights: tuple[Float[np.ndarray, " ray"], Float[np.ndarray, " ray"]]
    """Barycentric, of the triangle's second and third corners."""


class RayCaster:
    def __init__(self, triangles: Float[np.ndarray, "triangle corner 3"]) -> None:
        from embreex.mesh_construction import TriangleMesh
        from embreex.rtcore_scene import EmbreeScene

        self._scene = EmbreeScene()
        TriangleMesh(self._scene, triangles.astype(np.float32))

    def blocked(
        self, origins: Float[np.ndarray, "ray 3"], ends: Float[np.ndarray, "ray 3"]
    ) -> Bool[np.ndarray, " ray"]:
        """Whether anything lies between each origin and its end."""
        hits = self.cast(origins, ends - origins)
        return (hits.triangle >= 0) & (hits.distance < 1)

    def cast(self, origins: Float[np.ndarray, "*#ray 3"], directions: Float[np.ndarray, "*#ray 3"]) -> Hits:
        rays = np.broadcast_arrays(*(np.asarray(part, dtype=np.float32) for part in (origins, directions)))
        found = self._scene.run(*rays, output=True)
        return Hits(found["primID"], found["tfar"], (found["u"], found["v"]))
