"""The simple solids that seeded objects are built from."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from nerfdets_ns.synthetic.labels import label, swatch
from nerfdets_ns.synthetic.materials import Material
from nerfdets_ns.synthetic.meshes import Mesh, around, block, lathe
from nerfdets_ns.synthetic.models import Model, face_normals

SIDES = 32


def _solid(mesh: Mesh) -> Model:
    """A mesh of one material, with every triangle wound anticlockwise as seen from outside."""
    inside_out = (face_normals(mesh.positions) * mesh.normals.sum(1)).sum(1) < 0
    positions, uv = (np.where(inside_out[:, None, None], part[:, ::-1], part) for part in (mesh.positions, mesh.uv))
    (material,) = mesh.materials
    return Model.of(positions, uv=uv / material.tile_metres, picture=swatch(material))


def cuboid(size: Sequence[float], material: Material, radius: float) -> Model:
    return _solid(block(around(size[0]), around(size[1]), around(size[2]), material, radius))


def turned(profile: Iterable[ArrayLike], material: Material) -> Model:
    return _solid(lathe(profile, material, SIDES))


def rod(radius: float, bottom: float, top: float, material: Material) -> Model:
    return turned([(0, bottom), (radius, bottom), (radius, top), (0, top)], material)


def ellipsoid(radii: Sequence[float], material: Material) -> Model:
    angle = np.linspace(0, np.pi, SIDES // 2 + 1)
    return turned(np.column_stack([np.sin(angle), -np.cos(angle)]), material).transformed(np.diag(radii))


def arc(radius: float, thickness: float, angle: float, material: Material, *, pointed: bool = False) -> Model:
    """A tube bent about the z axis, with its middle on +x."""
    along = np.linspace(-1, 1, 21)
    tube = turned(np.column_stack([thickness * np.sqrt(1 - pointed * along**4), along]), material)
    x, y, z = np.moveaxis(tube.positions, -1, 0)
    bent = [(radius + x) * np.cos(z * angle / 2), (radius + x) * np.sin(z * angle / 2), -y]
    return replace(tube, positions=np.stack(bent, axis=-1))


def labelled(rng: Generator, model: Model) -> Model:
    """With a label wrapped once about the z axis."""
    x, y, z = np.moveaxis(model.positions, -1, 0)
    # Angles are measured from each triangle's middle, so that none spans the seam the long way round.
    middle = (x + 1j * y).mean(1, keepdims=True)
    angle = np.angle(middle) + np.angle((x + 1j * y) * middle.conj())
    uv = np.stack([angle / (2 * np.pi), 0.005 + 0.99 * (z - z.min()) / np.ptp(z)], axis=-1)
    return Model.of(model.positions, uv=uv, picture=label(rng, 3))
