"""Seeded household things. Each is 1 to 3 units long, with z up."""

import colorsys
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from nerfdets_ns.synthetic.labels import color, glaze, label, plastic
from nerfdets_ns.synthetic.materials import Material, metal, pick, plain, wood
from nerfdets_ns.synthetic.meshes import around, box_uv, rotation
from nerfdets_ns.synthetic.models import Model, face_normals, join
from nerfdets_ns.synthetic.primitives import arc, cuboid, ellipsoid, labelled, rod, turned

Z_TO_X = rotation(np.pi / 2, np.pi / 2)


def ball(rng: Generator) -> Model:
    sphere = ellipsoid((1, 1, pick(rng, 1, 1, rng.uniform(0.7, 1.5))), glaze(rng))
    return pick(rng, sphere, sphere, labelled(rng, sphere)).transformed(rotation(0, rng.uniform(0, np.pi)))


def bottle(rng: Generator) -> Model:
    radius, shoulder, neck, top = rng.uniform([0.28, 0.9, 0.1, 1.7], [0.6, 1.5, 0.22, 2.0])
    waist, body, rise = rng.uniform(-0.08, 0.2), plastic(rng), np.linspace(0, 1, 9)
    side = np.column_stack([radius * (1 - waist * np.sin(np.pi * rise) ** 2), 0.1 + rise * (shoulder - 0.1)])
    taper = np.column_stack([neck + (radius - neck) * np.cos(np.pi / 2 * rise) ** 2, np.linspace(shoulder, top, 9)])
    parts = [
        turned([(0, 0), (0.85 * radius, 0), (radius, 0.1)], body),
        labelled(rng, turned(side, body)) if rng.random() < 0.7 else turned(side, body),
        turned(taper, body),
    ]
    cap = rod(1.15 * neck, top - 0.03, top + rng.uniform(0.1, 0.3), plastic(rng))
    return join([join(parts).transformed(np.diag([1, pick(rng, 1, rng.uniform(0.5, 0.9)), 1])), cap])


def bowl(rng: Generator) -> Model:
    return _vessel(rng, rng.uniform(0.35, 0.7), 1, rng.uniform(0.15, 1), rng.uniform(0.35, 0.8))


def box(rng: Generator) -> Model:
    size = rng.uniform([1, 0.3, 1.2], [2, 1.4, 2])
    positions = cuboid(size.tolist(), plastic(rng), rng.uniform(0.01, 0.08)).positions
    outward = face_normals(positions)
    axis, across = abs(outward).argmax(1), box_uv(positions / size, outward)
    # Opposite faces share a panel, which must read from left to right on both.
    across[..., 0] *= np.sign((outward * [1, -1, 1])[np.arange(len(axis)), axis])[:, None]
    uv = (0.99 * across + 0.5 + axis[:, None, None] * [1, 0]) / [3, 1]
    return Model.of(positions, uv=uv, picture=label(rng, 3)).transformed(rotation(0, pick(rng, 0, 0, np.pi / 2)))


def can(rng: Generator) -> Model:
    radius, height = rng.uniform([0.45, 0.6], [0.9, 2])
    lid = pick(rng, metal, metal, plastic)(rng)
    rim = [(radius, 0), (radius + 0.02, 0.01), (radius + 0.02, 0.06), (radius - 0.03, 0.06), (radius - 0.05, 0.01)]
    end = turned([*rim, (0, 0.01)], lid)
    side = labelled(rng, turned([(radius, 0), (radius, height)], lid))
    tin = join([end.transformed(rotation(0, np.pi)), side, end.shifted(z=height)])
    if rng.random() < 0.7:
        return tin
    x, y, _ = np.moveaxis(tin.positions, -1, 0)
    squaring = (np.hypot(x, y) + 1e-9) / ((x**6 + y**6) ** (1 / 6) + 1e-9)
    return replace(tin, positions=tin.positions * np.stack([squaring, rng.uniform(0.5, 1) * squaring, 0 * x + 1], -1))


def cup(rng: Generator) -> Model:
    rim, height = rng.uniform([0.5, 1.1], [0.8, 2.1])
    foot = rim * rng.uniform(0.65, 1.05)
    vessel = _vessel(rng, foot, rim, height, rng.uniform(0.6, 1.2))
    if rng.random() < 0.35:
        return vessel
    handle = arc(0.3 * height, rng.uniform(0.05, 0.09), np.pi, plastic(rng)).transformed(rotation(0, np.pi / 2))
    handle = replace(handle, pictures=vessel.pictures[-1:]).shifted((foot + rim) / 2 - 0.03, z=0.52 * height)
    return join([vessel, handle])


def fruit(rng: Generator) -> Model:
    hue, saturation, value = rng.uniform([-0.06, 0.6, 0.3], [0.27, 0.95, 0.95])
    shades = (colorsys.hsv_to_rgb(shade % 1, saturation, value) for shade in hue + rng.normal(0, 0.03, 2))
    peel = Material(next(shades), next(shades), pick(rng, "clouds", "weave", "grain"), 2.5)
    if rng.random() < 0.25:
        return arc(1.2, rng.uniform(0.15, 0.26), rng.uniform(1.1, 2.2), peel, pointed=True)
    sphere = ellipsoid((1, 1, 1), peel)
    body = sphere.positions
    z, dimple, pear = body[..., 2:], rng.uniform(-0.15, 0.3), pick(rng, 0, rng.uniform(0, 0.35))
    lumps = 0.025 * np.sin(body @ rng.normal(0, 2, (3, 4)) + rng.uniform(0, 7, 4)).sum(-1, keepdims=True)
    shaped = body * (1 + lumps - dimple * z**16) * (1 - pear * z * [1, 1, 0])
    parts = [replace(sphere, positions=shaped)]
    if rng.random() < 0.5:
        parts.append(rod(0.035, 0.5, 1.25 - dimple, plain((0.25, 0.17, 0.08))))
    lean = pick(rng, rng.normal(0, 0.15), np.pi / 2)
    return join(parts).transformed(rotation(0, lean) @ np.diag([1, 1, rng.uniform(0.85, 1.35)]))


def tool(rng: Generator) -> Model:
    """A screwdriver, spoon, hammer or pair of scissors, which mostly lies flat."""
    grip, steel = pick(rng, plastic, plastic, wood)(rng), metal(rng)
    kind, (thickness, length) = rng.integers(4), rng.uniform([0.06, 0.6], [0.16, 1.1])
    if kind == 0:
        ring = arc(rng.uniform(0.15, 0.25), 0.05, 2 * np.pi, grip).transformed(np.diag([1.5, 1, 1]))
        blade = ellipsoid((length, 0.07, 0.025), steel).shifted(length - 0.55)
        half = join([blade, ring.shifted(-0.75, 0.12)]).transformed(rotation(-rng.uniform(0.08, 0.4)))
        whole = join([half, half.transformed(rotation(0, np.pi))])
    else:
        head = (
            ellipsoid((0.05, 0.02, 0.12), steel),
            ellipsoid((rng.uniform(0.12, 0.3), 0.04, 0.33), steel),
            cuboid((rng.uniform(0.5, 0.9), 0.2, 0.2), steel, 0.04),
        )[kind - 1]
        handle = cuboid((2 * thickness, 2 * thickness, length), grip, thickness).shifted(z=length / 2)
        whole = join([handle, rod(rng.uniform(0.025, 0.05), 0.1, 2, steel), head.shifted(z=2)]).transformed(Z_TO_X)
    return whole.transformed(rotation(0, pick(rng, 0, 0, rng.uniform(0, np.pi / 2))) @ rotation(rng.uniform(0, 7)))


def toy_figure(rng: Generator) -> Model:
    """An animal on four legs, or a doll on two."""
    coat, skin, trim = glaze(rng), plastic(rng), plastic(rng)
    width, leg, limb, head = rng.uniform([0.3, 0.3, 0.09, 0.25], [0.5, 0.8, 0.17, 0.42])
    upright = rng.random() < 0.5
    length, height = (0.8 * width, 0.6) if upright else (rng.uniform(0.6, 0.9), width)
    x, z = (0, height + 0.7 * head) if upright else (length, rng.uniform(0.2, 0.5))
    parts = [ellipsoid((length, width, height), coat), ellipsoid((head, head, head), skin).shifted(x, 0, z)]
    for side in (-1, 1):
        parts.append(ellipsoid((0.06, 0.1, head / 2), trim).shifted(x, side * 0.65 * head, z + 0.8 * head))
        parts.append(ellipsoid((0.05,) * 3, plain((0, 0, 0))).shifted(x + 0.88 * head, side * 0.35 * head, z + 0.05))
        for hip in (0,) if upright else (-0.55 * length, 0.55 * length):
            parts.append(rod(limb, -height - leg, 0, trim).shifted(hip, side * 0.5 * width))
        if upright:
            arm = rod(0.8 * limb, 0, width + 0.5, skin).transformed(rotation(0, side * rng.uniform(0.9, 2.3)))
            parts.append(arm.shifted(z=0.3))
    return join(parts)


def toy_vehicle(rng: Generator) -> Model:
    """A lorry or an aeroplane."""
    body, trim = glaze(rng), plastic(rng)
    width, height, radius, x = rng.uniform([0.6, 0.25, 0.16, -0.5], [1.1, 0.6, 0.33, 0.5])
    if rng.random() < 0.6:
        cabin = cuboid((rng.uniform(0.5, 1), 0.9 * width, rng.uniform(0.6, 1.1)), trim, 0.1).shifted(x, 0, height / 2)
        wheel = rod(radius, -0.08, 0.08, plain(color(rng), 0.5)).transformed(rotation(0, np.pi / 2))
        wheels = [wheel.shifted(axle, y, -height / 2) for axle in (-0.62, 0.62) for y in around(width)]
        return join([cuboid((2, width, height), body, 0.08).shifted(z=0.01), cabin, *wheels])
    wing, tail = cuboid((0.45, 2.2 * width, 0.06), trim, 0.03), cuboid((0.25, 0.8, 0.05), trim, 0.02)
    fin = cuboid((0.28, 0.05, height), plastic(rng), 0.02).shifted(-0.8, 0, height / 2)
    return join([ellipsoid((1, radius, radius), body), wing.shifted(0.2 + x / 3), tail.shifted(-0.8), fin])


SHAPES = {make.__name__: make for make in (ball, bottle, bowl, box, can, cup, fruit, tool, toy_figure, toy_vehicle)}


def _vessel(rng: Generator, foot: float, rim: float, height: float, bulge: float) -> Model:
    rise, finish = np.linspace(0, 1, 9), glaze(rng)
    wall = np.column_stack([foot + (rim - foot) * rise**bulge, height * rise])
    lining = wall[::-1] * [1, 0.94] + [-0.05, 0.06 * height]
    inside = turned([wall[-1], *lining, (0, 0.06 * height)], pick(rng, finish, plastic(rng)))
    outside = turned([(0, 0), *wall], finish)
    return join([labelled(rng, outside) if rng.random() < 0.2 else outside, inside])
