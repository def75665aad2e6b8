"""Pictures of a furnished room: textures, soft shadows, bounced light, reflections and glass.

Light varies slowly, so its rays are cast for one pixel in nine and spread by an edge-aware filter.
"""

import math
from dataclasses import dataclass, fields

import cv2
import numpy as np
from jaxtyping import Float, Int

from nerfdets_ns.synthetic.furnished.homes import Light
from nerfdets_ns.synthetic.furnished.library import PICTURE_PIXELS, square
from nerfdets_ns.synthetic.materials import patterns
from nerfdets_ns.synthetic.meshes import Mesh
from nerfdets_ns.synthetic.models import Picture, face_normals
from nerfdets_ns.synthetic.raycast import RayCaster

Rows = Float[np.ndarray, "3 ray"]
"""Rays run along the last axis, so that every step works on whole rows."""

GAMMA = 2.2
LEVELS = 5
SLOT = (PICTURE_PIXELS, PICTURE_PIXELS * 2)
SLOTS_PER_ROW = 16
LIGHT_STEP, MIRROR_STEP = 3, 2
BOUNCES = 5
OFFSET_METRES = 0.003
SHELTER_METRES = 0.45
"""How near a surface must be to shade another."""


@dataclass
class Surfaces:
    """What each ray meets."""

    triangle: Int[np.ndarray, " ray"]
    distance: Float[np.ndarray, " ray"]
    position: Rows
    normal: Rows
    albedo: Rows


class Tracer:
    def __init__(self, mesh: Mesh, lights: list[Light], ambient: float) -> None:
        self.caster, self._lights, self._ambient = RayCaster(mesh.positions), lights, ambient
        self._material = mesh.material
        greys = {name: square(cv2.convertScaleAbs(cv2.merge([one] * 3), alpha=255)) for name, one in patterns().items()}
        shown = [greys[one.pattern] if one.picture is None else one.picture for one in mesh.materials]
        pictures = {id(picture): picture for picture in shown}
        self._atlas, means = _atlas(list(pictures.values()))
        slots = {key: slot for slot, key in enumerate(pictures)}
        slot = np.array([slots[id(picture)] for picture in shown])
        table = np.array(
            [(*m.color, *m.accent, m.tile_metres, m.gloss, m.metal, m.clear, m.glow) for m in mesh.materials]
        )
        table = table.T.astype(np.float32)
        color, accent, (tile, self._gloss, self._metal, self._clear, self._glow) = table[:3], table[3:6], table[6:]
        corner = [slot % SLOTS_PER_ROW * SLOT[1], slot // SLOTS_PER_ROW * SLOT[0]]
        self._paint = np.concatenate([color, (accent - color) / 255, corner]).astype(np.float32)
        self._mean_albedo = (color + (accent - color) * means[slot].T / 255).clip(0, 1).astype(np.float32) ** GAMMA

        uv = (mesh.uv / tile[mesh.material, None, None]).astype(np.float32)
        corners = np.concatenate([uv, mesh.normals.astype(np.float32)], axis=-1)
        corners[:, 1:] -= corners[:, :1]
        uv_area = abs(corners[:, 1, 0] * corners[:, 2, 1] - corners[:, 1, 1] * corners[:, 2, 0])
        area = np.linalg.norm(face_normals(mesh.positions), axis=1) + 1e-12
        texels_per_metre = PICTURE_PIXELS * np.sqrt(uv_area / area)
        self._triangles = np.column_stack([corners.reshape(-1, 15), texels_per_metre]).astype(np.float32)

    def render(
        self, origin: Float[np.ndarray, "3"], directions: Float[np.ndarray, "3 height width"]
    ) -> tuple[Float[np.ndarray, "height width 3"], Float[np.ndarray, "height width"]]:
        """Linear light, and distance in lengths of each direction."""
        shape, rays = directions.shape[1:], directions.reshape(3, -1)
        pixel = float(np.linalg.norm(directions[:, 0, 0] - directions[:, -1, -1]) / math.hypot(*shape))
        seen = self._meet(origin[:, None], rays, pixel)
        depth, material = seen.distance.reshape(shape).copy(), self._material[seen.triangle]
        mirrored = self._mirrored(seen, rays, shape, pixel)
        facing = abs(_dot(seen.normal, rays)) / np.sqrt(_dot(rays, rays))
        grazing = np.square(np.square(1 - facing))
        gloss, metal = self._gloss[material], self._metal[material]
        shine = gloss * (0.035 + 0.5 * gloss * grazing) + metal * seen.albedo
        self._see_through(seen, rays, np.flatnonzero(self._clear[material]), pixel)
        glow = self._glow[self._material[seen.triangle]]
        light = seen.albedo * ((1 - metal) * self._irradiance(seen, shape) * (glow < 1) + glow)
        sharp, soft = (_spread(cv2.GaussianBlur(mirrored, (0, 0), blur), shape) for blur in (0.6, 3))
        light += shine * (soft + (sharp - soft) * np.square(np.square(gloss)))
        return cv2.merge(list(light.reshape(3, *shape))), depth

    def _meet(self, origins: Float[np.ndarray, "3 #ray"], rays: Rows, pixel: float) -> Surfaces:
        hits = self.caster.cast(origins.T, rays.T)
        triangle, distance = hits.triangle.clip(min=0), np.where(hits.triangle < 0, 0, hits.distance)
        table = cv2.transpose(self._triangles.take(triangle, axis=0))
        blended = table[:5] + table[5:10] * hits.weights[0] + table[10:15] * hits.weights[1]
        normal = blended[2:] / np.sqrt(_dot(blended[2:], blended[2:]) + 1e-12)
        facing = _dot(normal, rays)
        normal *= -np.sign(facing)
        footprint = table[15] * distance * pixel / np.sqrt(abs(facing) + 0.05)
        size = PICTURE_PIXELS / np.exp2(np.floor(np.log2(footprint.clip(1, 2 ** (LEVELS - 1)))))
        u, v = (blended[:2] - np.floor(blended[:2])) * (size - 1)
        paint = self._paint.take(self._material[triangle], axis=1)
        column, row = paint[6] + 2 * (PICTURE_PIXELS - size) + u, paint[7] + size - 1 - v
        albedo = (paint[:3] + paint[3:6] * _sample(self._atlas, column, row)).clip(0, 1)
        return Surfaces(triangle, distance, origins + distance * rays, normal, cv2.pow(albedo + 1e-4, GAMMA))

    def _see_through(self, seen: Surfaces, rays: Rows, glass: Int[np.ndarray, " clear"], pixel: float) -> None:
        """Puts what lies behind each pane in its place. A pane has two faces, and a cubicle two panes."""
        for _ in range(4):
            if not len(glass):
                return
            tint = 0.85 + 0.13 * seen.albedo[:, glass]
            behind = self._meet(seen.position[:, glass] + 1e-4 * rays[:, glass], rays[:, glass], 2 * pixel)
            behind.albedo *= tint
            for name in (field.name for field in fields(Surfaces)):
                getattr(seen, name)[..., glass] = getattr(behind, name)
            glass = glass[self._clear[self._material[behind.triangle]] > 0]

    def _mirrored(self, seen: Surfaces, rays: Rows, shape: tuple[int, ...], pixel: float) -> np.ndarray:
        """What a mirror would show at each of a few pixels, lit without shadows."""
        chosen = _every(MIRROR_STEP, shape)
        normal, incoming, position = (rows.take(chosen.ravel(), axis=1) for rows in (seen.normal, rays, seen.position))
        met = self._meet(position + OFFSET_METRES * normal, incoming - 2 * _dot(incoming, normal) * normal, 4 * pixel)
        lit = 0.5 * self._ambient + sum(self._direct(light, met.position, met.normal) for light in self._lights) * 0.7
        light = met.albedo * (lit + 2.5 * self._glow[self._material[met.triangle]])
        return cv2.merge(list(light.astype(np.float32).reshape(3, *chosen.shape)))

    def _irradiance(self, seen: Surfaces, shape: tuple[int, ...]) -> Rows:
        chosen = _every(LIGHT_STEP, shape)
        normal, position = seen.normal.take(chosen.ravel(), axis=1), seen.position.take(chosen.ravel(), axis=1)
        start = position + OFFSET_METRES * normal
        # Each 3 x 3 block of samples covers the hemisphere, and each light, evenly.
        row, column = np.indices(chosen.shape)
        rank = (row % 3 * 3 + column % 3).ravel()
        total = np.zeros_like(start)
        for towards in _sphere(9 * BOUNCES).reshape(3, BOUNCES, 9).swapaxes(0, 1):
            rays = normal + 0.98 * towards[:, rank]
            hits = self.caster.cast(start.T, rays.T)
            material, reach = self._material[hits.triangle], hits.distance.clip(max=9) * np.sqrt(_dot(rays, rays))
            openness = 1 - 0.88 * np.exp(-reach / SHELTER_METRES)
            total += self._ambient / BOUNCES * openness * (0.4 + 0.8 * self._mean_albedo.take(material, axis=1))
        for light in self._lights:
            ends = (light.position[:, None] + light.spread[:, None] * _sphere(9)[:, rank]).astype(np.float32)
            total += self._direct(light, position, normal) * ~self.caster.blocked(start.T, ends.T)
        guide = np.concatenate([seen.normal, 2 * np.log(seen.distance + 0.05)[None]])
        return _guided(total.reshape(3, *chosen.shape), guide, chosen, shape)

    @staticmethod
    def _direct(light: Light, position: Rows, normal: Rows) -> Rows:
        towards = light.position.astype(np.float32)[:, None] - position
        squared = _dot(towards, towards)
        cosine = (_dot(towards, normal) / np.sqrt(squared + 1e-6)).clip(min=0)
        return light.color.astype(np.float32)[:, None] * (cosine / (squared + 1.5))


def _guided(
    samples: Float[np.ndarray, "3 rows columns"],
    guide: Float[np.ndarray, "4 ray"],
    chosen: Int[np.ndarray, "rows columns"],
    shape: tuple[int, ...],
) -> Rows:
    """A guided filter: near each place, the light is a linear function of the normal and the depth."""

    def mean(values: np.ndarray) -> np.ndarray:
        planes = values.reshape(-1, *chosen.shape)
        return np.stack([cv2.blur(cv2.blur(plane, (3, 3)), (3, 3)) for plane in planes]).reshape(values.shape)

    coarse, brightness = guide[:, chosen], samples.mean(0)
    centre, level, color = mean(coarse), mean(brightness), mean(samples)
    covariance = (mean(coarse[:, None] * coarse) - centre[:, None] * centre).transpose(2, 3, 0, 1)
    together = (mean(coarse * brightness) - centre * level).transpose(1, 2, 0)
    slopes = np.linalg.solve(covariance + 0.01 * np.eye(4, dtype=np.float32), together[..., None])[..., 0]
    offset = level - (slopes * centre.transpose(1, 2, 0)).sum(-1)
    fine = (_spread(slopes, shape) * guide).sum(0) + _spread(offset[..., None], shape)
    tint = _spread(cv2.merge(list(color / (level + 1e-6))), shape)
    return np.maximum(fine, 0.3 * _spread(level[..., None], shape)) * tint


def _spread(
    coarse: Float[np.ndarray, "rows columns channel"], shape: tuple[int, ...]
) -> Float[np.ndarray, "channel ray"]:
    return np.stack([cv2.resize(plane, (shape[1], shape[0])).ravel() for plane in cv2.split(coarse)])


def _every(step: int, shape: tuple[int, ...]) -> Int[np.ndarray, "rows columns"]:
    rows, columns = (((np.arange(-(-side // step)) + 0.5) * side / -(-side // step)).astype(int) for side in shape)
    return rows[:, None] * shape[1] + columns


def _dot(first: Rows, second: Rows) -> Float[np.ndarray, " ray"]:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


def _sphere(count: int) -> Rows:
    """Evenly spread unit vectors, in an order that keeps any run of them spread too."""
    index = np.arange(count) * 7 % count
    z, angle = 1 - (2 * index + 1) / count, 2.39996 * index
    return np.stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z]).astype(np.float32)


def _atlas(pictures: list[Picture]) -> tuple[Picture, Float[np.ndarray, "picture 3"]]:
    """Each picture beside its halvings, and their mean colours."""
    atlas = np.zeros((-(-len(pictures) // SLOTS_PER_ROW) * SLOT[0], SLOTS_PER_ROW * SLOT[1], 3), np.uint8)
    for slot, picture in enumerate(pictures):
        top, left = slot // SLOTS_PER_ROW * SLOT[0], slot % SLOTS_PER_ROW * SLOT[1]
        for size in (PICTURE_PIXELS >> level for level in range(LEVELS)):
            picture = cv2.resize(picture, (size, size), interpolation=cv2.INTER_AREA)
            atlas[top : top + size, left : left + size], left = picture, left + size
    return atlas, np.array([cv2.mean(picture)[:3] for picture in pictures])


def _sample(atlas: Picture, column: Float[np.ndarray, " ray"], row: Float[np.ndarray, " ray"]) -> Rows:
    # OpenCV takes maps of fewer than 2^15 rows and columns.
    x, y = (np.pad(axis, (0, -len(axis) % 1024)).reshape(-1, 1024) for axis in (column, row))
    return np.stack(cv2.split(cv2.remap(atlas, x, y, cv2.INTER_LINEAR))).reshape(3, -1)[:, : len(column)]
