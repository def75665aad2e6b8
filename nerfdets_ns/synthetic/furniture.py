"""The labelled furniture. Every piece stands on z = 0, near the z axis, with its back to -y."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from nerfdets_ns.synthetic import materials
from nerfdets_ns.synthetic.materials import Material, pick
from nerfdets_ns.synthetic.meshes import Mesh, Span, around, block, cylinder, lathe, merge

SHADOW = materials.plain((0.12, 0.11, 0.1))
"""What shows in the gaps between doors."""


def bed(rng: Generator) -> Mesh:
    width, length, top = pick(rng, 0.95, 1.2, 1.4, 1.6), rng.uniform(1.9, 2.1), rng.uniform(0.45, 0.6)
    frame = pick(rng, materials.board, materials.board, materials.fabric)(rng)
    sheet, blanket = materials.linen(rng), pick(rng, materials.printed, materials.fabric)(rng)
    head, foot = around(length)
    outer, fold = around(width + 0.06), head + rng.uniform(0.55, 0.8)
    parts = [
        *four_legs(width, length, 0.12, 0.07, frame),
        block(outer, (head, foot), (0.12, top - 0.18), frame),
        block(outer, (head - 0.07, head), (0, top + rng.uniform(0.25, 0.55)), frame, 0.02),
        block(around(width), (head, foot - 0.02), (top - 0.22, top), sheet, 0.06),
        block(around(width + 0.1), (fold, foot + 0.02), (top - rng.uniform(0.15, 0.3), top + 0.03), blanket, 0.07),
        block(around(width + 0.11), (fold - 0.05, fold + 0.22), (top - 0.14, top + 0.05), sheet, 0.07),
    ]
    pillow = block(around(0.56), around(0.38), around(0.14), pick(rng, sheet, blanket), 0.07)
    for x in (-width / 4, width / 4) if width > 1.1 else (0,):
        parts.append(pillow.moved(x, head + 0.23, top + 0.09, yaw=rng.normal(0, 0.06), lean=-0.35))
    if rng.random() < 0.3:
        parts.append(block(outer, (foot, foot + 0.05), (0, top + 0.1), frame, 0.01))
    return merge(parts)


def sofa(rng: Generator) -> Mesh:
    seats = pick(rng, 2, 2, 3)
    inner, depth, height = seats * rng.uniform(0.54, 0.68), rng.uniform(0.8, 0.98), rng.uniform(0.76, 0.95)
    arm, arm_top, seat, feet = rng.uniform([0.1, 0.54, 0.41, 0.04], [0.22, 0.68, 0.47, 0.15])
    cloth, radius = materials.fabric(rng), rng.uniform(0.03, 0.08)
    back, front = around(depth)
    parts = [
        *four_legs(inner + arm, depth - 0.1, feet + 0.02, 0.05, materials.wood(rng)),
        block(around(inner + arm), (back, front - 0.02), (feet, seat - 0.13), cloth, 0.02),
        block(around(inner + arm), (back, back + 0.16), (feet, height - 0.07), cloth, radius),
    ]
    for span in pairwise(np.linspace(*around(inner), seats + 1)):
        parts.append(block(span, (back + 0.2, front), (seat - 0.15, seat), cloth, 0.05))
        parts.append(block(span, around(0.18), (0, height - seat), cloth, 0.07).moved(0, back + 0.27, seat, lean=0.2))
    cushion = block(around(0.36), around(0.12), (0, 0.34), materials.printed(rng), 0.06)
    for side in (-1, 1):
        parts.append(block(around(arm, side * (inner + arm) / 2), (back, front), (feet, arm_top), cloth, radius))
        if rng.random() < 0.6:
            parts.append(cushion.moved(side * (inner / 2 - 0.2), back + 0.49, seat, yaw=side * 0.4, lean=0.35))
    return merge(parts)


def chair(rng: Generator) -> Mesh:
    width, depth, seat, height, leg = rng.uniform([0.42, 0.42, 0.44, 0.8, 0.035], [0.54, 0.52, 0.49, 1.0, 0.05])
    frame = pick(rng, materials.board, materials.board, materials.metal)(rng)
    cover = materials.fabric(rng) if rng.random() < 0.6 else frame
    rise, post = height - seat, (width - leg) / 2
    back = [block(around(leg, x), (0, leg), (-0.03, rise - 0.01), frame) for x in (-post, post)]
    style = pick(rng, "padded", "rails", "slats")
    if style == "padded":
        back.append(block(around(width), (0.005, 0.08), (rng.uniform(0, 0.18), rise), cover, 0.03))
    else:
        back.append(block(around(2 * post), (0.005, 0.03), (rise - 0.1, rise), frame))
    if style == "rails":
        back += [block(around(2 * post), (0.005, 0.03), around(0.055, rise * z), frame) for z in (0.25, 0.52)]
    if style == "slats":
        back += [block(around(0.045, post * x), (0.01, 0.025), (-0.03, rise - 0.1), frame) for x in (-0.5, 0, 0.5)]
    parts = [
        *four_legs(width, depth, seat - 0.05, leg, frame),
        block(around(width - 0.01), around(depth - 0.01), (seat - 0.09, seat - 0.04), frame),
        block(around(width + 0.02), around(depth + 0.02), (seat - 0.05, seat), cover, 0.02),
        merge(back).moved(0, -depth / 2, seat, lean=rng.uniform(0.03, 0.16)),
    ]
    if rng.random() < 0.2:
        for x in (-post, post):
            parts.append(block(around(0.055, x), around(depth), (seat + 0.19, seat + 0.22), frame))
            parts.append(block(around(leg, x), (depth / 2 - 0.07, depth / 2 - 0.03), (seat, seat + 0.19), frame))
    return merge(parts)


def stool(rng: Generator, height: Span = (0.42, 0.7)) -> Mesh:
    width, top = rng.uniform(0.34, 0.46), rng.uniform(*height)
    frame = pick(rng, materials.board, materials.metal)(rng)
    cover, seat = pick(rng, materials.fabric, materials.wood)(rng), (top - rng.uniform(0.04, 0.1), top)
    if rng.random() < 0.25:
        return merge([_pedestal(0.48 * width, seat[0], frame), cylinder(width / 2, seat, cover)])
    if rng.random() < 0.5:
        parts, stance = [cylinder(width / 2, seat, cover)], 0.72 * width
    else:
        parts, stance = [block(around(width), around(width), seat, cover, 0.025)], width - 0.03
    for side in (-1, 1):
        rung = around(0.02, side * (stance - 0.04) / 2), around(stance - 0.04)
        parts += [block(x, y, around(0.03, 0.35 * top), frame) for x, y in (rung, rung[::-1])]
    return merge(parts + four_legs(stance, stance, seat[0], 0.04, frame))


def table(rng: Generator, width: float, depth: float, height: float) -> Mesh:
    """It is round if its width and depth are equal."""
    surface, underside = materials.board(rng), height - rng.uniform(0.03, 0.06)
    frame = surface if rng.random() < 0.6 else materials.metal(rng)
    if width == depth:
        return merge([cylinder(width / 2, (underside, height), surface), _pedestal(0.3 * width, underside, frame)])
    parts = [block(around(width), around(depth), (underside, height), surface, 0.01)]
    inset = rng.uniform(0.02, 0.14)
    width, depth = width - inset, depth - inset
    if rng.random() < 0.2:
        parts += [block(around(0.04, x), around(depth), (0, underside), frame) for x in around(width - 0.04)]
    else:
        parts += four_legs(width, depth, underside, rng.uniform(0.04, 0.08), frame)
        parts.append(block(around(width - 0.02), around(depth - 0.02), (underside - 0.06, underside), frame))
    if height < 0.55 and rng.random() < 0.5:
        parts.append(block(around(width - 0.02), around(depth - 0.02), (0.12, 0.14), surface))
    return merge(parts)


def cabinet(rng: Generator, width: float, depth: float, height: float) -> Mesh:
    body, handle, feet = materials.board(rng), materials.metal(rng), pick(rng, 0.04, 0.06, 0.13)
    face, front = body if rng.random() < 0.65 else materials.board(rng), depth / 2
    parts = [
        *four_legs(width - 0.04, depth - 0.04, feet, 0.05, body),
        block(around(width), around(depth), (feet, height - 0.03), body),
        block(around(width + 0.02), (-front, front + 0.025), (height - 0.03, height), body),
        block(around(width - 0.03), (front, front + 0.012), (feet + 0.015, height - 0.03), SHADOW),
    ]
    for column, (left, right) in enumerate(pairwise(np.linspace(*around(width), max(1, round(width / 0.5)) + 1))):
        drawers = height < 1.3 and rng.random() < 0.5
        for low, high in pairwise(np.linspace(feet, height - 0.03, round(height / 0.25) + 1 if drawers else 2)):
            parts.append(block((left + 0.006, right - 0.006), (front, front + 0.02), (low + 0.007, high - 0.007), face))
            if drawers:
                x, z = around(0.16, (left + right) / 2), around(0.025, (low + high) / 2)
            else:
                x, z = around(0.025, left + 0.06 if column % 2 else right - 0.06), around(0.18, min(high - 0.17, 1.05))
            parts.append(block(x, (front + 0.02, front + 0.045), z, handle))
    return merge(parts)


def shelf(rng: Generator) -> Mesh:
    width, depth, height = rng.uniform([0.6, 0.28, 0.95], [1.3, 0.42, 2.05])
    boards, (back, front) = materials.board(rng), around(depth)
    if rng.random() < 0.75:
        parts = [block(around(0.03, x), (back, front), (0, height), boards) for x in around(width)]
        parts.append(block(around(width), (back, back + 0.01), (0, height - 0.01), boards))
    else:
        parts = four_legs(width + 0.02, depth + 0.02, height, 0.035, materials.metal(rng))
    levels = np.linspace(0.09, height - 0.002, round(height / rng.uniform(0.33, 0.42)) + 1)
    parts += [block(around(width), around(depth - 0.004), (z - 0.03, z), boards) for z in levels]
    covers = [materials.vivid(rng) for _ in range(6)]
    for z, above in pairwise(levels):
        x = rng.uniform(0.02, 0.2) - width / 2
        while (end := x + rng.uniform(0.035, 0.09)) < width / 2 - 0.02:
            reach, tall = rng.uniform(0.02, 0.07), rng.uniform(0.5, 0.82) * (above - z)
            parts.append(block((x, end), (back + 0.02, front - reach), (z, z + tall), pick(rng, *covers)))
            x = end + (rng.uniform(0.1, 0.4) if rng.random() < 0.18 else 0.002)
    return merge(parts)


def refrigerator(rng: Generator) -> Mesh:
    width, depth, height = rng.uniform([0.55, 0.58, 1.45], [0.9, 0.72, 1.95])
    shell, handle, front = materials.enamel(rng), materials.metal(rng), depth / 2
    split, side = height * pick(rng, 0.36, 0.7), pick(rng, -1, 1) * (width / 2 - 0.07)
    parts = [
        block(around(width), (-front, front - 0.07), (0.02, height), shell, 0.015),
        block(around(width - 0.03), (0.02 - front, front - 0.02), (0, height - 0.02), SHADOW),
    ]
    for z, grip in (((0.07, split - 0.01), split - 0.21), ((split + 0.01, height), split + 0.21)):
        parts.append(block(around(width), (front - 0.06, front), z, shell, 0.02))
        parts.append(block(around(0.03, side), (front, front + 0.045), around(0.32, grip), handle, 0.01))
    for note in range(rng.integers(4)):
        x, z = around(0.09, 0.11 * (note - 1)), around(0.12, height * rng.uniform(0.78, 0.92))
        parts.append(block(x, (front, front + 0.004), z, materials.vivid(rng)))
    return merge(parts)


def four_legs(width: float, depth: float, height: float, thickness: float, material: Material) -> list[Mesh]:
    """Four, in the corners of a rectangle."""
    return [
        block(around(thickness, x), around(thickness, y), (0, height), material)
        for x in around(width - thickness)
        for y in around(depth - thickness)
    ]


def _pedestal(radius: float, height: float, material: Material) -> Mesh:
    return lathe([(radius, 0), (radius, 0.02), (0.04, 0.06), (0.04, height)], material)
