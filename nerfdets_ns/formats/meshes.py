"""Meshes and point clouds. In memory z is up and colours are sRGB, whatever the file's format has."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Integer, UInt8

from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.reading import parsing, read_bytes
from nerfdets_ns.geometry.similarity import Z_UP, Vector, levelling
from nerfdets_ns.messages import DataError

Y_UP_FROM_Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
GAMMA = 2.2
"""glTF's vertex colours are linear. Left as sRGB, they would look washed out."""
NO_FACES = np.zeros((0, 3), np.int64)


@dataclass(frozen=True)
class Mesh:
    """A point cloud is a mesh with no faces."""

    vertices: Float[np.ndarray, "vertex 3"]
    faces: Integer[np.ndarray, "face 3"]
    colors: UInt8[np.ndarray, "vertex 3"] | None = None
    """RGB."""

    def moved(self, new_from_old: Float[np.ndarray, "4 4"]) -> "Mesh":
        return Mesh(self.vertices @ new_from_old[:3, :3].T + new_from_old[:3, 3], self.faces, self.colors)


def write_mesh(path: Path, mesh: Mesh, up: Vector = Z_UP) -> None:
    """Writes a GLB if the path says so, under a node "object" that turns `up` to +y, and a PLY otherwise."""
    import trimesh
    from trimesh.exchange.gltf import export_glb
    from trimesh.exchange.ply import export_ply

    glb = path.suffix.lower() == ".glb"
    colors = mesh.colors if len(mesh.vertices) else None
    if glb and colors is not None:
        colors = regraded(colors, GAMMA)
    if len(mesh.vertices) and not len(mesh.faces):
        geometry = trimesh.PointCloud(mesh.vertices, colors)
    else:
        geometry = trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=colors, process=False)
    scene = trimesh.Scene()
    scene.graph.update("object", matrix=Y_UP_FROM_Z_UP @ levelling(up).numpy())
    if len(mesh.vertices):
        scene.add_geometry(geometry, node_name="surface", geom_name="surface", parent_node_name="object")
    with atomic_path(path) as partial:
        partial.write_bytes(export_glb(scene) if glb else export_ply(geometry))


def write_points(path: Path, points: Float[np.ndarray, "point 3"]) -> None:
    write_mesh(path, Mesh(points, NO_FACES))


def read_mesh(path: Path) -> Mesh:
    """A PLY, OBJ or GLB file, with all its parts joined. Textures are not read."""
    import trimesh

    kind = path.suffix.lower().removeprefix(".")
    if kind not in ("ply", "obj", "glb"):
        raise DataError(f"{path}: only PLY, OBJ and GLB meshes are read. Convert it to one of them.")
    with parsing(path, f"a whole {kind.upper()} file"):
        # Given bytes and no path, the parser has nowhere to look for the files that these name.
        scene = trimesh.load_scene(io.BytesIO(read_bytes(path)), kind, process=False, skip_materials=True)
        parts: list[Any] = [part for part in scene.dump() if len(getattr(part, "vertices", ()))]
        if not parts:
            return Mesh(np.zeros((0, 3)), NO_FACES)
        whole: Any = parts[0] if len(parts) == 1 else trimesh.util.concatenate(parts)
        vertices, faces = np.array(whole.vertices), np.array(getattr(whole, "faces", NO_FACES)).reshape(-1, 3)
        if not np.isfinite(vertices).all() or ((faces < 0) | (faces >= len(vertices))).any():
            raise ValueError("a vertex is not finite, or a face names one that is not there")
        painted = np.array(whole.visual.vertex_colors) if whole.visual.kind == "vertex" else np.zeros(0)
        colors = painted[:, :3] if len(painted) == len(vertices) else None
    if kind != "glb":
        return Mesh(vertices, faces, colors)
    return Mesh(to_z_up(vertices), faces, None if colors is None else regraded(colors, 1 / GAMMA))


def to_z_up(points: Float[np.ndarray, "point 3"]) -> Float[np.ndarray, "point 3"]:
    return points @ Y_UP_FROM_Z_UP[:3, :3]


def regraded(colors: UInt8[np.ndarray, "vertex 3"], gamma: float) -> UInt8[np.ndarray, "vertex 3"]:
    return (255 * (colors / 255) ** gamma).round().astype(np.uint8)
