"""Where a piece comes from: a library's mesh in new proportions and materials, or a generator."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nerfdets_ns.synthetic import decor
from nerfdets_ns.synthetic.furnished import fittings
from nerfdets_ns.synthetic.furnished.library import Asset
from nerfdets_ns.synthetic.furnished.looks import Looks
from nerfdets_ns.synthetic.groups import Piece
from nerfdets_ns.synthetic.materials import pick
from nerfdets_ns.synthetic.meshes import Mesh, Span, around, block, box_uv, merge
from nerfdets_ns.synthetic.models import face_normals

ANY = (0.0, 9.0)
NEVER_GENERATED_FOR_VALIDATION = ("bathtub", "bed", "chair", "garbage_bin", "sofa", "stool", "table", "toilet")
"""Where the library has validation models of these, no piece from training's generators stands in for them."""
LIBRARY_SHARE = {"cabinet": 0.3, "refrigerator": 0.25, "tv_monitor": 0.15, "washer": 0.25, "fireplace": 0.15}
USUAL_LIBRARY_SHARE = 0.5
UPHOLSTERED, GLAZED = ("sofa", "bed"), ("toilet", "sink", "bathtub", "tv_monitor", "washer", "refrigerator")
PLAUSIBLE_METRES = (0.1, 4.0)


class Stock(Looks):
    def piece(self, label: str, generate: Callable[[], Mesh], *, width: Span = ANY, height: Span = ANY) -> Piece:
        """Centred on the z axis. A library's model must be about as wide and as high as is asked."""
        models = self.library.assets.get(label, [])
        fitting = [model for model in models if _within(model, width, height)]
        only_models = self.library.side == "val" and label in NEVER_GENERATED_FOR_VALIDATION and bool(models)
        if only_models and not fitting:
            mesh = self.model(label, pick(self.rng, *models))
            wide, _, high = mesh.size
            across = np.clip(wide, *width) / wide
            return Piece(label, mesh.stretched([across, across, np.clip(high, *height) / high]))
        if fitting and (only_models or self.chance(LIBRARY_SHARE.get(label, USUAL_LIBRARY_SHARE))):
            return Piece(label, self.model(label, pick(self.rng, *fitting)))
        mesh = generate()
        x, y, _ = mesh.bounds.mean(0)
        return Piece(label, mesh.moved(-x, -y))

    def model(self, label: str, asset: Asset) -> Mesh:
        mesh = asset.load()
        if asset.size is None and not PLAUSIBLE_METRES[0] <= mesh.size.max() <= PLAUSIBLE_METRES[1]:
            mesh = mesh.stretched(1 / mesh.size.max())  # It is not in metres.
        mesh = mesh.stretched(self.rng.uniform([0.88, 0.88, 0.94], [1.12, 1.1, 1.06]) * [pick(self.rng, -1, 1), 1, 1])
        if label not in GLAZED and self.chance(0.65):
            return self._recovered(label, mesh)
        gloss = self.rng.uniform(0, 0.3 if label in UPHOLSTERED else 0.8)
        return replace(mesh, materials=tuple(replace(one, gloss=max(one.gloss, gloss)) for one in mesh.materials))

    def clutter(self, kind: str = "clutter", *, largest: float = 0.5) -> Mesh:
        """Something with no label, of the given kind in the library."""
        models = [model for model in self.library.assets.get(kind, []) if max((model.size or (0,))[:2]) <= largest]
        if models and self.chance(0.65):
            return pick(self.rng, *models).load()
        if kind == "floor_clutter" and self.chance(0.4):
            return fittings.lamp(self, self.rng.uniform(1.3, 1.8))
        width, depth, height = self.rng.uniform([0.05, 0.04, 0.01], [0.3, 0.22, 0.22]) * (1 + (kind != "clutter") / 2)
        box = block(around(width), around(depth), (0, height), pick(self.rng, self.art, self.plastic)())
        lamp = fittings.lamp(self, self.rng.uniform(0.3, 0.5))
        return pick(self.rng, box, box, lamp, decor.trinket(self.rng), decor.trinket(self.rng))

    def things_on(self, x: Span, y: Span, z: float, per_metre: float = 2.0) -> list[Piece]:
        count = self.rng.poisson(per_metre * (x[1] - x[0]) * self.rng.uniform(0.2, 1.4))
        things = []
        for along in np.linspace(*x, 2 * count + 1)[1::2]:
            thing = self.clutter(largest=min(0.5, y[1] - y[0] + 0.05, (x[1] - x[0]) / count + 0.05))
            slack = max(0, (y[1] - y[0] - thing.size[1]) / 2)
            across = sum(y) / 2 + self.rng.uniform(-slack, slack)
            things.append(thing.moved(along + self.rng.normal(0, 0.03), across, z, yaw=self.rng.normal(0, 0.5)))
        return [Piece(None, merge(things))] if things else []

    def _recovered(self, label: str, mesh: Mesh) -> Mesh:
        """New materials on the large parts, the same one wherever the old colour was the same."""
        normals = face_normals(mesh.positions)
        areas = np.bincount(mesh.material, np.linalg.norm(normals, axis=1), len(mesh.materials))
        soft = label in UPHOLSTERED or (label in ("chair", "stool") and self.chance(0.55))
        fresh, materials = {}, list(mesh.materials)
        changed = (areas > 0.06 * areas.sum()) & [not material.clear for material in materials]
        for rank, index in enumerate(index for index in np.argsort(-areas) if changed[index]):
            key = materials[index].accent, np.asarray(materials[index].picture)[::32, ::32].tobytes()
            main = soft and (rank == 0 or label in UPHOLSTERED)
            materials[index] = fresh.setdefault(key, self.upholstery() if main else self.board())
        uv = np.where(changed[mesh.material, None, None], box_uv(mesh.positions, normals), mesh.uv)
        return replace(mesh, uv=uv, materials=tuple(materials))


def _within(asset: Asset, width: Span, height: Span) -> bool:
    return asset.size is None or (width[0] <= asset.size[0] <= width[1] and height[0] <= asset.size[2] <= height[1])
