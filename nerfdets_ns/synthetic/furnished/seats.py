"""Generated chairs, stools, sofas, beds and tables. Each stands on z = 0 about the z axis, with its back to -y."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter

from nerfdets_ns.synthetic import furniture
from nerfdets_ns.synthetic.furnished.looks import GLASS, Looks
from nerfdets_ns.synthetic.furnished.solids import cushion, loft, rod, sheet, slab
from nerfdets_ns.synthetic.materials import Material, pick
from nerfdets_ns.synthetic.meshes import Mesh, around, block, lathe, merge


def legs(looks: Looks, width: float, depth: float, height: float, material: Material, thickest: float) -> list[Mesh]:
    """Square posts, splayed rods or two hoops."""
    rng, style = looks.rng, pick(looks.rng, "posts", "posts", "rods", "hoops")
    if style == "posts":
        return furniture.four_legs(width, depth, height, rng.uniform(0.4, 1) * thickest, material)
    radius, splay = rng.uniform(0.15, 0.35) * thickest, rng.uniform(0.7, 1)
    sides, (back, front) = around(width - 2 * radius), around(depth - 2 * radius)
    if style == "rods":
        return [
            rod([(x, y, 0), (x * splay, y * splay, height)], radius, material) for x in sides for y in (back, front)
        ]
    return [rod([(x, back, height), (x, back, 0), (x, front, 0), (x, front, height)], radius, material) for x in sides]


def chair(looks: Looks) -> Mesh:
    rng = looks.rng
    if looks.chance(0.35):
        frame, cover = looks.board(), looks.upholstery()
        made = furniture.chair(rng)
        return replace(made, materials=tuple(cover if m.pattern == "weave" else frame for m in made.materials))
    width, depth, seat, height = rng.uniform([0.4, 0.4, 0.43, 0.74], [0.54, 0.5, 0.5, 1.02])
    frame, lean = pick(rng, looks.metal, looks.wood)(), rng.uniform(0.05, 0.25)
    base = _swivel(looks, seat - 0.03) if looks.chance(0.2) else legs(looks, width, depth, seat - 0.02, frame, 0.045)
    if looks.chance(0.5):
        cover, thick = looks.upholstery(), rng.uniform(0.05, 0.11)
        back = block(around(width), (0, 0.7 * thick), (rng.uniform(-0.05, 0.12), height - seat), cover, 0.03)
        pad = block(around(width), around(depth), (seat - thick, seat), cover, 0.03)
        return merge([*base, pad, back.moved(0, -depth / 2, seat, lean=lean)])
    # One bent shell, from the front of the seat to the top of the back.
    y = [depth / 2, 0.4 * depth, 0, -0.35 * depth, -0.47 * depth, *(-depth / 2 - lean * np.linspace(0.1, 0.45, 4))]
    z = seat + np.array([-0.02, 0, -0.01, 0, 0.04, *(height - seat) * np.array([0.3, 0.6, 0.92, 1])])
    half = width / 2 * np.array([0.85, 1, 1, 0.95, *rng.uniform([0.7, 0.7, 0.85], 1), 0.92, 0.7])
    across, curl = np.linspace(-1, 1, 7)[:, None], rng.uniform(0.01, 0.08)
    upright = np.linspace(0, 1, 9) > 0.45
    grid = np.dstack([across * half, y + curl * across**2 * upright, z + curl * across**2 * ~upright])
    return merge([*base, sheet(grid, pick(rng, looks.wood, looks.plastic, looks.paint)())])


def _swivel(looks: Looks, height: float) -> list[Mesh]:
    metal = looks.metal()
    spoke = rod([(0, 0, 0.12), (0.28, 0, 0.06), (0.28, 0, 0.02)], 0.02, metal)
    return [rod([(0, 0, 0.1), (0, 0, height)], 0.025, metal), *(spoke.moved(yaw=1.257 * turn) for turn in range(5))]


def stool(looks: Looks, height: float) -> Mesh:
    width, squareness = looks.rng.uniform(0.3, 0.45), pick(looks.rng, 2, 2, 8)
    if height < 0.5 and looks.chance(0.5):
        width += 0.1
        rings = [(width, width, 0.02), (width, width, height - 0.04), (width - 0.08, width - 0.08, height)]
        return loft([*rings, (0, 0, height)], looks.upholstery(), squareness)
    cover = pick(looks.rng, looks.upholstery, looks.wood, looks.plastic)()
    seat = slab(width, width, (height - looks.rng.uniform(0.03, 0.08), height), cover, squareness)
    if looks.chance(0.25):
        return merge([seat, _column(looks, 0.19, height - 0.03)])
    frame = pick(looks.rng, looks.metal, looks.wood)()
    return merge([seat, *legs(looks, 0.85 * width, 0.85 * width, height - 0.03, frame, 0.05)])


def sofa(looks: Looks, seats: int) -> Mesh:
    """With one seat, it is an armchair."""
    rng, cover = looks.rng, looks.upholstery()
    inner, depth, height = seats * rng.uniform(0.5, 0.72), rng.uniform(0.75, 1.02), rng.uniform(0.72, 0.98)
    arm, arm_top, seat, feet = rng.uniform([0.07, 0.52, 0.4, 0.02], [0.27, 0.7, 0.49, 0.16])
    (back, front), radius, plump = around(depth), rng.uniform(0.02, 0.11), rng.uniform(0.15, 0.4)
    parts = [
        *furniture.four_legs(inner + arm, depth - 0.1, feet + 0.02, 0.05, pick(rng, looks.wood, looks.metal)()),
        block(around(inner + arm), (back, front - 0.03), (feet, seat - 0.13), cover, 0.02),
        block(around(inner + arm), (back, back + 0.18), (feet, height - rng.uniform(0, 0.18)), cover, radius),
    ]
    for x in around(inner + arm):
        parts.append(block(around(arm, x), (back, front), (feet, arm_top), cover, radius))
    for left, right in pairwise(np.linspace(*around(inner), seats + 1)):
        middle, wide = (left + right) / 2, right - left + 0.02
        parts.append(cushion(wide, depth - 0.18, 0.19, cover, 0.2).moved(middle, 0.09, seat - 0.08))
        rest = cushion(wide, height - seat + 0.04, 0.24, cover, plump)
        parts.append(rest.moved(middle, back + 0.26, (height + seat) / 2 - 0.02, lean=1.57 + rng.uniform(0.1, 0.3)))
    return merge(parts)


def bed(looks: Looks) -> Mesh:
    rng = looks.rng
    width, length, top = pick(rng, 0.9, 1.2, 1.4, 1.5, 1.6, 1.8), rng.uniform(1.9, 2.1), rng.uniform(0.42, 0.68)
    frame, linen = pick(rng, looks.board, looks.upholstery)(), pick(rng, looks.white, looks.cloth)()
    duvet = pick(rng, lambda: replace(linen, gloss=0), looks.printed, looks.cloth)()
    (head, foot), outer, feet = around(length), around(width + 0.04), pick(rng, 0.03, 0.15, 0.22)
    parts = [
        *furniture.four_legs(width, length, feet, 0.06, frame),
        block(outer, (head, foot), (feet, top - 0.17), frame, 0.01),
        block(around(width), (head, foot - 0.02), (top - 0.2, top - 0.02), replace(linen, gloss=0), 0.05),
        _draped(looks, width + 0.04, (head + rng.uniform(0.1, 0.6), foot), top, rng.uniform(0.15, top - 0.1), duvet),
    ]
    if looks.chance(0.3):
        throw = pick(rng, looks.printed, looks.cloth)()
        parts.append(_draped(looks, width + 0.08, (foot - rng.uniform(0.4, 0.9), foot + 0.02), top + 0.04, 0.25, throw))
    if looks.chance(0.8):
        parts.append(
            block(outer, (head - 0.07, head), (0.1, top + rng.uniform(0.2, 0.65)), frame, rng.uniform(0, 0.03))
        )
    pillow = cushion(min(0.7, width / 2 if width > 1.1 else width), 0.45, 0.17, pick(rng, linen, duvet))
    for x in (-width / 4, width / 4) if width > 1.1 else (0,):
        for layer in range(rng.integers(1, 3)):
            parts.append(pillow.moved(x, head + 0.25, top + 0.1 + 0.1 * layer, lean=-rng.uniform(0.05, 0.7)))
    return merge(parts)


def _draped(looks: Looks, width: float, y: tuple[float, float], top: float, drop: float, cloth: Material) -> Mesh:
    """Creased cloth that lies on a bed and hangs over its sides and foot."""
    v, u = np.mgrid[y[0] : y[1] + drop : 30j, -width / 2 - drop : width / 2 + drop : 36j]  # type: ignore[misc]
    over = np.hypot((abs(u) - width / 2).clip(min=0), (v - y[1]).clip(min=0)).clip(max=drop)
    creases = gaussian_filter(looks.rng.normal(size=u.shape), looks.rng.uniform(0.7, 2, 2))
    creases *= looks.rng.uniform(0.003, 0.014) / creases.std()
    flare = 0.04 * np.tanh(over / 0.06) + creases * (over > 0)
    x, along = u.clip(-width / 2 - flare, width / 2 + flare), np.minimum(v, y[1] + flare)
    return sheet(np.dstack([x, along, top + 0.025 + creases - over]), cloth)


def table(looks: Looks, width: float, depth: float, height: float) -> Mesh:
    """It is round if its width and depth are equal."""
    rng, body = looks.rng, looks.board()
    frame = body if looks.chance(0.6) else pick(rng, looks.metal, looks.board)()
    surface = pick(rng, body, body, body, body, GLASS, pick(rng, looks.stone, looks.white)())
    under = height - (0.012 if surface is GLASS else rng.uniform(0.018, 0.06))
    if width == depth or looks.chance(0.08):
        base = [_column(looks, 0.28 * depth, under)]
        if looks.chance(0.55):
            base = legs(looks, 0.68 * width, 0.68 * depth, under, frame, 0.06)
        return merge([slab(width, depth, (under, height), surface), *base])
    parts = [block(around(width), around(depth), (under, height), surface, 0.004)]
    inset = 0 if looks.chance(0.45) else rng.uniform(0.03, 0.16)
    width, depth, apron = width - inset, depth - inset, (under - rng.uniform(0.03, 0.1), under)
    if looks.chance(0.2):
        thick = rng.uniform(0.02, 0.06)
        parts += [block(around(thick, x), around(depth), (0, under), frame) for x in around(width - thick)]
    else:
        parts += legs(looks, width, depth, under, frame, 0.08)
    if looks.chance(0.65):
        parts += [block(around(width - 0.01), around(0.03, y), apron, frame) for y in around(depth - 0.04)]
        parts += [block(around(0.03, x), around(depth - 0.01), apron, frame) for x in around(width - 0.04)]
    if height < 0.65 and looks.chance(0.35):
        parts.append(block(around(width - 0.03), around(depth - 0.03), (0.12, 0.14), body))
    return merge(parts)


def _column(looks: Looks, foot: float, height: float) -> Mesh:
    stem = looks.rng.uniform(0.025, 0.06)
    profile = [(foot, 0), (foot, 0.015), (stem, looks.rng.uniform(0.03, 0.12)), (stem, height)]
    return lathe(profile, pick(looks.rng, looks.metal, looks.board)(), sides=24)
