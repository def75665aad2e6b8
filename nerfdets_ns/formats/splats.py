"""3D Gaussian splats, and the PLY file of "3D Gaussian Splatting for Real-Time Radiance Field Rendering"."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float

from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.reading import parsing, read_bytes

PROPERTIES = (
    *("x", "y", "z", "nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2", "opacity"),
    *("scale_0", "scale_1", "scale_2", "rot_0", "rot_1", "rot_2", "rot_3"),
)
CONSTANT_HARMONIC = 0.5 / math.sqrt(math.pi)
OPACITY_MARGIN = 1e-6
"""The logits of 0 and 1 are infinite."""


@dataclass(frozen=True)
class Splats:
    centers: Float[np.ndarray, "splat 3"]
    rotations: Float[np.ndarray, "splat 4"]
    """Unit quaternions w, x, y, z, from a splat's axes to the world's."""
    scales: Float[np.ndarray, "splat 3"]
    """Standard deviations along its axes."""
    opacities: Float[np.ndarray, " splat"]
    colors: Float[np.ndarray, "splat 3"]
    """RGB from 0 to 1, the same from all sides."""

    def __len__(self) -> int:
        return len(self.centers)

    @property
    def covariances(self) -> Float[np.ndarray, "splat 3 3"]:
        from scipy.spatial.transform import Rotation

        axes = Rotation.from_quat(np.roll(self.rotations, -1, axis=1)).as_matrix() * self.scales[:, None]
        return axes @ axes.transpose(0, 2, 1)

    def moved(self, new_from_old: Float[np.ndarray, "4 4"]) -> "Splats":
        """By a similarity."""
        from scipy.spatial.transform import Rotation

        linear, scale = new_from_old[:3, :3], np.linalg.norm(new_from_old[:3, 2])
        x, y, z, w = Rotation.from_matrix(linear / scale).as_quat()
        product = np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
        centers = self.centers @ linear.T + new_from_old[:3, 3]
        return replace(self, centers=centers, rotations=self.rotations @ product.T, scales=self.scales * scale)


def write_splats(path: Path | str, splats: Splats) -> None:
    """The normals are 0, as in the original's files, and there is no harmonic beyond the constant one."""
    opacities = splats.opacities.clip(OPACITY_MARGIN, 1 - OPACITY_MARGIN)
    columns = (
        splats.centers,
        np.zeros_like(splats.centers),
        (splats.colors - 0.5) / CONSTANT_HARMONIC,
        np.log(opacities / (1 - opacities))[:, None],
        np.log(splats.scales),
        splats.rotations,
    )
    with atomic_path(Path(path)) as partial:
        partial.write_bytes(_header(len(splats)) + np.hstack(columns, dtype="<f4").tobytes())


def read_splats(path: Path) -> Splats:
    """Only what `write_splats` wrote."""
    header, end, body = read_bytes(path).partition(b"end_header\n")
    with parsing(path, "a whole file of splats from `nerfdets reconstruct`"):
        rows = np.frombuffer(body, "<f4").reshape(-1, len(PROPERTIES))
        if header + end != _header(len(rows)):
            raise ValueError("it has other properties, or is cut short")
    centers, _, harmonics, logits, log_scales, rotations = np.split(rows, [3, 6, 9, 10, 13], axis=1)
    opacities = 1 / (1 + np.exp(-logits[:, 0]))
    return Splats(centers, rotations, np.exp(log_scales), opacities, 0.5 + CONSTANT_HARMONIC * harmonics)


def _header(count: int) -> bytes:
    properties = "".join(f"property float {name}\n" for name in PROPERTIES)
    return f"ply\nformat binary_little_endian 1.0\nelement vertex {count}\n{properties}end_header\n".encode()
