"""Seeded rooms that are furnished from a library and filmed as with a phone."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float

from nerfdets_ns.geometry.cameras import image_rays
from nerfdets_ns.scene import Room
from nerfdets_ns.synthetic.camera_path import cameras_at
from nerfdets_ns.synthetic.frames import RenderedFrames, Shot
from nerfdets_ns.synthetic.furnished.homes import classes_of, furnish
from nerfdets_ns.synthetic.furnished.library import Library
from nerfdets_ns.synthetic.furnished.phone import Sensor, film
from nerfdets_ns.synthetic.furnished.stock import Stock
from nerfdets_ns.synthetic.furnished.tracer import Tracer
from nerfdets_ns.synthetic.groups import boxes_of, mesh_of
from nerfdets_ns.synthetic.meshes import rotation
from nerfdets_ns.synthetic.rooms import room_id

PORTRAIT_SHARE = 0.35
GLANCE = 48, 36
"""The size of the pictures that tell what the cameras see."""
MIN_SHARE_OF_FRAME = 0.004
MIN_FRAMES = 2
"""A piece is labelled only if it fills that share of this many frames, as people label only what was scanned."""


def make_furnished_room(
    library: Library, seed: int, index: int, *, frames: int = 40, width: int = 320, height: int = 240
) -> Room:
    """It depends on the library, `seed` and `index` alone. A room that is filmed upright swaps width and height."""
    rng = np.random.default_rng([seed, index, 1])
    stock = Stock(rng, library)
    home, classes = furnish(stock), classes_of(stock)
    pieces = home.plan.pieces
    tracer, sensor = Tracer(mesh_of(pieces), home.lights, rng.uniform(0.25, 0.7)), Sensor.drawn(rng)
    focal = max(width, height) * rng.uniform(0.7, 0.98)
    if rng.random() < PORTRAIT_SHARE:
        width, height = height, width
    world_from_room = torch.eye(4, dtype=torch.float64)
    world_from_room[:3, :3] = torch.from_numpy(turn := rotation(rng.uniform(-np.pi, np.pi)))
    world_from_room[:2, 3] = torch.from_numpy(-(turn @ home.plan.size)[:2] / 2)
    cameras = cameras_at(film(rng, home.plan, tracer.caster, frames), focal, width, height)

    owner = np.repeat(np.arange(len(pieces)), [len(piece.mesh.positions) for piece in pieces])
    rays = image_rays(cameras.resized(*GLANCE).to(torch.float32))
    met = owner[tracer.caster.cast(rays.origins.numpy(), rays.directions.numpy()).triangle].reshape(frames, -1)
    shares = np.stack([np.bincount(frame, minlength=len(pieces)) for frame in met]) / met.shape[1]
    seen = (shares >= MIN_SHARE_OF_FRAME).sum(0) >= min(MIN_FRAMES, frames)
    boxes = boxes_of([piece for piece, is_seen in zip(pieces, seen, strict=True) if is_seen], classes)
    boxes = boxes.moved(world_from_room)

    def shoot(frame: int, origin: Float[np.ndarray, "3"], directions: Float[np.ndarray, "3 height width"]) -> Shot:
        light, depth = tracer.render(origin, directions)
        return sensor.develop(light, np.random.default_rng([seed, index, 2, frame])), depth

    return Room(
        room_id(seed, index),
        classes,
        RenderedFrames(cameras, lambda: shoot),
        cameras.moved(world_from_room),
        replace(boxes, yaw=(boxes.yaw + np.pi) % (2 * np.pi) - np.pi),
    )
