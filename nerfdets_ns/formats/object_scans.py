"""OmniObject3D's true surfaces, which are downloads of their own that lie beside the renders."""

import glob
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float

from nerfdets_ns.formats.meshes import read_mesh, to_z_up
from nerfdets_ns.formats.reading import FETCH_AGAIN, upwards
from nerfdets_ns.messages import DataError

CLOUD_SIZES = (16384, 4096, 1024)
SAMPLES_PER_UNIT_AREA = 35_000
"""Thinned to a spacing of 0.01, these leave about as many points as the challenge's own sampling."""
MAX_SAMPLES = 2_000_000


def find_challenge_cloud(folder: Path) -> Path | None:
    """It is in the renders' own frame already."""
    clouds = (root / "gt_pcds" / folder.name / "pcd.ply" for root in upwards(folder, 2))
    return next(filter(Path.is_file, clouds), None)


def find_scan(folder: Path, category: str) -> Path | None:
    """The object's raw scan, or else the densest of its point clouds."""
    return next(_scans(folder, category), None)


def read_surface(path: Path, scale: float | None) -> Float[np.ndarray, "point 3"]:
    """Points all over the surface, in the renders' frame. With a `scale`, the file is y-up and in scan units."""
    import trimesh

    mesh = read_mesh(path)
    if not len(mesh.vertices):
        raise DataError(f"{path}: the scan has no points. {FETCH_AGAIN}")
    points = mesh.vertices if scale is None else scale * to_z_up(mesh.vertices)
    if not len(mesh.faces):
        return points
    surface = trimesh.Trimesh(points, mesh.faces, process=False)
    count = int(min(surface.area * SAMPLES_PER_UNIT_AREA, MAX_SAMPLES))
    return np.concatenate([points, trimesh.sample.sample_surface(surface, count, seed=0)[0]])


def _scans(folder: Path, category: str) -> Iterator[Path]:
    places = [glob.escape(place) for place in ([f"{category}/{folder.name}"] if category else []) + [folder.name]]
    patterns = {
        "raw_scans": [f"{place}/Scan/Scan.obj" for place in places],
        "point_clouds": [
            f"{between}{place}/pcd_{size}.ply"
            for size in CLOUD_SIZES
            for between in ("ply_files/*/", "*/", "")
            for place in places
        ],
    }
    for download, inner in patterns.items():
        for root in filter(Path.is_dir, (above / download for above in upwards(folder, 4))):
            for pattern in inner:
                yield from root.glob(pattern)
