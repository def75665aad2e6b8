"""A user's own meshes: finding them, reading them, and making more objects out of each."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np
from jaxtyping import Float
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from nerfdets_ns.messages import DataError
from nerfdets_ns.synthetic.materials import pick
from nerfdets_ns.synthetic.meshes import rotation
from nerfdets_ns.synthetic.models import Model, Picture, face_normals, join

SUFFIXES = (".glb", ".gltf", ".obj", ".ply", ".stl", ".off")
UNPAINTED = 0.7
Z_UP_FROM_Y_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


def find_assets(folder: Path) -> list[Path]:
    """The mesh files at any depth, in a fixed order."""
    found = (path for path in Path(folder).rglob("*") if path.suffix.lower() in SUFFIXES)
    if meshes := sorted(path for path in found if path.is_file() and not path.name.startswith("._")):
        return meshes
    raise DataError(f"{folder}: found no meshes here. Give a folder that holds {', '.join(SUFFIXES)} files.")


def load_asset(path: Path) -> Model:
    """All the parts of a y-up mesh file, turned to z-up."""
    return join([part for part, _ in load_parts(path)]).transformed(Z_UP_FROM_Y_UP)


def load_parts(path: Path, files: dict[str, bytes] | None = None) -> list[tuple[Model, bool]]:
    """The parts of a mesh file in its own axes, and whether each is glass. `files` stands in for its folder."""
    import trimesh

    pictures: dict[int, Picture] = {}
    try:
        source = str(path) if files is None else io.BytesIO(files[path.name])
        scene = trimesh.load_scene(source, None if files is None else path.suffix[1:], cast(Any, files), process=False)
        placed = [(pose, scene.geometry[name]) for pose, name in map(scene.graph.get, scene.graph.nodes_geometry)]
        parts = [
            (_part(mesh, pictures).transformed(pose[:3, :3]).shifted(*pose[:3, 3]), _is_glass(mesh))
            for pose, mesh in placed
            if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces)
        ]
    except Exception as error:  # Each of trimesh's parsers fails in ways of its own.
        raise DataError(f"{path}: cannot read this mesh ({error}). Export it again, or remove it.") from error
    if not all(np.isfinite(part.positions).all() for part, _ in parts):
        raise DataError(f"{path}: some vertices are not finite numbers. Export the mesh again, or remove it.")
    if not any(face_normals(part.positions).any() for part, _ in parts):
        raise DataError(f"{path}: it has no triangles to render. Export it again as a mesh, or remove it.")
    return parts


def varied(rng: Generator, model: Model) -> Model:
    """Stretched, turned and recoloured."""
    turn = rotation(rng.uniform(0, 2 * np.pi), pick(rng, 0, 0, np.pi / 2, rng.uniform(0, 2 * np.pi)))
    stretch = np.diag(np.exp(rng.uniform(-0.35, 0.35, 3)))
    return recolored(rng, model.transformed(turn @ stretch))


def recolored(rng: Generator, model: Model) -> Model:
    # Turning colours about the grey axis changes their hue, and leaves white, and so a blank picture, as it is.
    hue = Rotation.from_rotvec(np.full(3, rng.uniform(0, 2 * np.pi) / 3**0.5)).as_matrix()
    return replace(
        model,
        colors=(model.colors @ hue.T).clip(0, 1) * rng.uniform(0.7, 1.25),
        pictures=tuple(cv2.transform(picture, hue) for picture in model.pictures),
    )


def _is_glass(mesh: Any) -> bool:
    settings = getattr(getattr(mesh.visual, "material", None), "kwargs", {})
    return float(np.ravel(settings.get("d", 1))[0]) < 0.8


def _part(mesh: Any, pictures: dict[int, Picture]) -> Model:
    """One of trimesh's meshes. `pictures` keeps the images that were decoded for other parts."""
    from trimesh.visual.color import to_rgba

    def rgb(colors: Any) -> Float[np.ndarray, "*color 3"]:
        return to_rgba(colors)[..., :3] / 255

    visual, faces, positions = mesh.visual, np.asarray(mesh.faces), np.asarray(mesh.triangles)
    if visual.kind == "vertex":
        return Model.of(positions, rgb(visual.vertex_colors)[faces])
    if visual.kind == "face":
        return Model.of(positions, rgb(visual.face_colors)[:, None])
    if visual.kind is None:
        return Model.of(positions, UNPAINTED)

    material = visual.material
    if hasattr(material, "baseColorTexture"):
        image, factor = material.baseColorTexture, material.baseColorFactor
    else:
        # An OBJ's texture takes the place of its diffuse colour, where a glTF's is multiplied by it.
        image, factor = material.image, material.diffuse if material.image is None else None
    colors = 1.0 if factor is None else rgb(factor)
    if "color" in visual.vertex_attributes:
        colors = colors * rgb(visual.vertex_attributes["color"])[faces]
    if image is None or visual.uv is None:
        return Model.of(positions, colors)
    if id(image) not in pictures:
        pictures[id(image)] = np.array(image.convert("RGB"))
    return Model.of(positions, colors, np.nan_to_num(visual.uv[faces, :2]), pictures[id(image)])
