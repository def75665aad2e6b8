"""Generated appliances and sanitary ware. Unless it says otherwise, each stands about the z axis, back to -y."""

from dataclasses import replace

import numpy as np

from nerfdets_ns.synthetic.furnished.looks import CERAMIC, CHROME, DARK_GLASS, SHADOW, Looks
from nerfdets_ns.synthetic.furnished.solids import disc, loft, poster, rod, slab, surround
from nerfdets_ns.synthetic.materials import Material, pick, plain
from nerfdets_ns.synthetic.meshes import Mesh, around, block, cylinder, lathe, merge

BLACK_PLASTIC = replace(plain((0.09, 0.09, 0.1)), gloss=0.4)


def _bar(width: float, y: float, z: float, metal: Material) -> Mesh:
    left, right = around(width)
    return rod([(left, y, z), (left, y + 0.035, z), (right, y + 0.035, z), (right, y, z)], 0.009, metal)


def _controls(looks: Looks, width: float, y: float, z: float) -> list[Mesh]:
    metal, count = looks.metal(), looks.rng.integers(1, 7)
    knobs = [disc(x, (y, y + 0.02), z, 0.018, metal) for x in np.linspace(0.35 * width, -0.35 * width, count)]
    return knobs + [block(around(0.11), (y, y + 0.003), around(0.035, z), DARK_GLASS)] * int(count in (1, 2, 4))


def oven(looks: Looks, width: float, depth: float, height: float) -> Mesh:
    shell, front, rng = pick(looks.rng, looks.steel(), looks.steel(), DARK_GLASS, looks.enamel()), depth / 2, looks.rng
    parts = [block(around(width), around(depth), (0, height), shell), *_controls(looks, width, front, height - 0.055)]
    line = height - 0.115
    for low, high in ((0, 0.62 * line), (0.62 * line, line)) if height > 0.7 and looks.chance(0.6) else ((0, line),):
        rim = rng.uniform(0.005, 0.08)
        parts.append(block(around(width), (front, front + 0.001), (high - 0.004, high + 0.004), SHADOW))
        parts.append(block(around(width - 2 * rim), (front, front + 0.006), (low + rim, high - rim - 0.02), DARK_GLASS))
        parts.append(_bar(0.8 * width, front, high - 0.05, looks.metal()))
    return merge(parts)


def hob(looks: Looks, width: float, depth: float) -> Mesh:
    """Gas, solid plates or glass."""
    style, thick = pick(looks.rng, "gas", "gas", "plates", "glass", "glass"), looks.rng.uniform(0.012, 0.025)
    plate = DARK_GLASS if style == "glass" else pick(looks.rng, looks.steel(), looks.enamel(), DARK_GLASS)
    parts = [block(around(width), around(depth), (0, thick), plate)]
    for x in around(0.5 * width):
        for y in around(0.46 * depth, -0.03):
            radius = looks.rng.uniform(0.07, 0.1)
            if style == "glass":
                burner = lathe([(radius, 0.001), (radius - 0.005, 0.001)], plain((0.45, 0.45, 0.45)))
            elif style == "plates":
                burner = cylinder(radius, (0, 0.012), BLACK_PLASTIC)
            else:
                arm = rod([(0.03, 0, 0.035), (0.115, 0, 0.035), (0.115, 0, 0)], 0.005, BLACK_PLASTIC)
                crown = [cylinder(0.045, (0, 0.012), CHROME), cylinder(0.035, (0, 0.022), BLACK_PLASTIC)]
                burner = merge([*crown, *(arm.moved(yaw=turn * np.pi / 2) for turn in range(4))])
            parts.append(burner.moved(x, y, thick))
    if style != "glass":
        knob = cylinder(0.017, (0, 0.022), looks.metal())
        parts += [knob.moved(x, depth / 2 - 0.04, thick) for x in np.linspace(-0.12, 0.12, 4)]
    return merge(parts)


def washer(looks: Looks, height: float) -> Mesh:
    shell, radius, middle = looks.enamel(), looks.rng.uniform(0.18, 0.24), looks.rng.uniform(0.42, 0.5)
    ring = pick(looks.rng, shell, CHROME, BLACK_PLASTIC, looks.steel())
    return merge(
        [
            block(around(0.595), around(0.56), (0.01, height), shell, 0.01),
            block(around(0.59), (0.28, 0.281), around(0.005, height - 0.13), SHADOW),
            disc(0, (0.28, 0.315), middle, radius, ring),
            disc(0, (0.28, 0.32), middle, 0.72 * radius, DARK_GLASS),
            *_controls(looks, 0.45, 0.28, height - 0.065),
        ]
    )


def dishwasher(looks: Looks, width: float, height: float) -> Mesh:
    shell = looks.enamel()
    fascia = pick(looks.rng, shell, shell, BLACK_PLASTIC)
    grip = block(around(0.2), (0.29, 0.297), around(0.03, height - 0.11), SHADOW)
    return merge(
        [
            block(around(width), (-0.29, 0.25), (0, height), shell),
            block(around(width), (0.25, 0.29), (0.1, height - 0.135), shell, 0.004),
            block(around(width), (0.25, 0.295), (height - 0.13, height), fascia, 0.004),
            pick(looks.rng, grip, _bar(0.75 * width, 0.29, height - 0.17, looks.metal())),
            *_controls(looks, 0.8 * width, 0.295, height - 0.05)[-3:],
        ]
    )


def refrigerator(looks: Looks, width: float, depth: float, height: float) -> Mesh:
    rng, shell, metal, front = looks.rng, looks.enamel(), looks.metal(), depth / 2
    parts = [
        block(around(width), (-front, front - 0.065), (0.02, height), shell, 0.006),
        block(around(width - 0.02), (0.02 - front, front - 0.03), (0, height - 0.01), SHADOW),
    ]
    split, (left, right) = height * rng.uniform(0.3, 0.72), around(width)
    doors = [((left, right), (0.05, split)), ((left, right), (split + 0.012, height))]
    if height < 1.2:
        doors = [((left, right), (0.05, height))]
    elif width > 0.78:
        doors = [((left, -0.005), (0.05, height)), ((0.005, right), (0.05, height))]
    has_handles, radius = looks.chance(0.65), rng.uniform(0.005, 0.028)
    for x, z in doors:
        parts.append(block(x, (front - 0.06, front), z, shell, radius))
        at, middle = x[0] + 0.05 if x[0] >= 0 else x[1] - 0.05, np.clip(split, z[0] + 0.2, z[1] - 0.2)
        parts += [block(around(0.025, at), (front, front + 0.04), around(0.3, middle), metal, 0.01)] * has_handles
    for _ in range(rng.integers(8) * looks.chance(0.5)):
        x, z, wide = rng.uniform([left + 0.1, 0.6 * height, 0.04], [right - 0.1, height - 0.1, 0.16])
        parts.append(poster(around(wide, x), front + rng.uniform(0.001, 0.004), around(wide, z), looks.art()))
    return merge(parts)


def bowl(width: float, depth: float, height: float, rim: float, material: Material, squareness: float) -> Mesh:
    """A basin that hangs from z = 0, with a flat rim and a plughole."""
    inner = width - 2 * rim, depth - 2 * rim
    bottom = 0.8 * inner[0], 0.75 * inner[1]
    rings = [(*inner, 0), (0.94 * inner[0], 0.92 * inner[1], -0.75 * height), (*bottom, -height), (0, 0, -height)]
    outline = loft([(width, depth, -0.004), (width, depth, 0), (*inner, 0)], material, squareness)
    return merge([outline, loft(rings, material, squareness), cylinder(0.03, (-height, 0.003 - height), CHROME)])


def tap(looks: Looks, height: float) -> Mesh:
    reach = looks.rng.uniform(0.1, 0.2)
    spout = [
        (0, 0, 0),
        (0, 0, 0.8 * height),
        (0, 0.3 * reach, height),
        (0, 0.8 * reach, height),
        (0, reach, 0.8 * height),
    ]
    return merge([rod(spout, 0.012, CHROME), rod([(-0.06, 0, 0.04), (0.06, 0, 0.04)], 0.016, CHROME)])


def basin(looks: Looks, width: float, depth: float) -> Mesh:
    """A wash basin that hangs from z = 0."""
    height, squareness = looks.rng.uniform(0.11, 0.17), pick(looks.rng, 2.3, 3, 5, 10)
    taper = looks.rng.uniform(0.7, 1)
    rings = [(width, depth, 0), (width, depth, -0.6 * height), (taper * width, taper * depth, -height - 0.02)]
    outside = loft([*rings, (0, 0, -height - 0.02)], CERAMIC, squareness)
    return merge([outside, bowl(width, depth, height, looks.rng.uniform(0.025, 0.06), CERAMIC, squareness)])


def bathtub(looks: Looks, length: float) -> Mesh:
    depth, height = looks.rng.uniform([0.68, 0.5], [0.8, 0.6])
    panel, squareness = pick(looks.rng, CERAMIC, CERAMIC, looks.tiles(), looks.board()), pick(looks.rng, 3, 4, 7)
    hollow = bowl(length - 0.02, depth - 0.02, 0.38, 0.06, CERAMIC, squareness).moved(z=height + 0.003)
    if looks.chance(0.2):
        rings = [(0.75 * length, 0.75 * depth, 0), (0.93 * length, 0.95 * depth, 0.3), (length, depth, height)]
        return merge([hollow, loft(rings, CERAMIC, squareness)])
    rim = surround(length, depth, length - 0.1, depth - 0.1, squareness, CERAMIC).moved(z=height)
    sides = [block(around(length), around(0.02, y), (0, height), panel) for y in around(depth - 0.02)]
    ends = [block(around(0.02, x), around(depth), (0, height), panel) for x in around(length - 0.02)]
    return merge([hollow, rim, *sides, *ends, tap(looks, 0.08).moved(length / 2 - 0.04, 0, height, yaw=np.pi / 2)])


def toilet(looks: Looks) -> Mesh:
    width, length, seat = looks.rng.uniform([0.34, 0.44, 0.39], [0.39, 0.54, 0.44])
    squareness, foot = looks.rng.uniform(2.1, 4), looks.rng.uniform(0.55, 0.95)
    rings = [(foot * width, 0.85 * length, 0), (foot * width, 0.8 * length, 0.15), (width, length, seat - 0.06)]
    lid = pick(looks.rng, CERAMIC, CERAMIC, CERAMIC, looks.board())
    parts = [loft([*rings, (width, length, seat)], CERAMIC, squareness)]
    if looks.chance(0.7):
        parts.append(slab(width + 0.01, length + 0.01, (seat + 0.005, seat + 0.04), lid, squareness))
    else:
        parts.append(bowl(width, length, 0.2, 0.06, CERAMIC, squareness).moved(z=seat + 0.005))
        parts.append(slab(width, 0.42, (0, 0.02), lid, squareness).moved(0, 0.03 - length / 2, seat + 0.21, lean=1.6))
    if looks.chance(0.75):
        top, behind = looks.rng.uniform(0.74, 0.86), (-length / 2 - 0.18, -length / 2)
        parts.append(block(around(0.24), (behind[0], 0), (0, seat), CERAMIC, 0.04))
        parts.append(block(around(width + 0.03), behind, (seat, top), CERAMIC, 0.03))
        parts.append(block(around(width + 0.045), behind, (top - 0.02, top + 0.015), CERAMIC, 0.015))
        parts.append(cylinder(0.022, (top, top + 0.02), CHROME).moved(y=sum(behind) / 2))
    return merge(parts)


def television(looks: Looks, width: float, *, stand: bool) -> Mesh:
    height, thick, bezel = 0.58 * width, looks.rng.uniform(0.04, 0.09), looks.rng.uniform(0.008, 0.035)
    lift, case = looks.rng.uniform(0.04, 0.12) * stand, pick(looks.rng, BLACK_PLASTIC, BLACK_PLASTIC, looks.metal())
    screen = replace(looks.art(), glow=0.8, gloss=0.6) if looks.chance(0.12) else DARK_GLASS
    parts = [
        block(around(width), around(thick), (lift, lift + height), case, 0.004),
        poster(around(width - 2 * bezel), thick / 2 + 0.001, (lift + bezel, lift + height - bezel), screen),
    ]
    if stand:
        parts.append(slab(0.42 * width, looks.rng.uniform(0.14, 0.22), (0, 0.015), case, pick(looks.rng, 2, 12)))
        parts.append(block(around(0.08), around(0.03), (0, lift), case))
    return merge(parts)


def fireplace(looks: Looks) -> Mesh:
    width, height, depth, jamb = looks.rng.uniform([0.95, 0.95, 0.12, 0.12], [1.5, 1.25, 0.3, 0.24])
    mantel, inset = pick(looks.rng, looks.white, looks.wood, looks.stone)(), looks.stone()
    mouth, arch = looks.rng.uniform(0.4, 0.62), looks.rng.uniform(0.5, 0.66)
    grate = [rod([(-mouth / 2, 0.09, z), (mouth / 2, 0.09, z)], 0.01, looks.metal()) for z in (0.08, 0.13, 0.18)]
    return merge(
        [
            *(block(around(jamb, x), (0, depth), (0, height), mantel, 0.01) for x in around(width - jamb)),
            block(around(width), (0, depth), (height - 0.22, height), mantel),
            block(around(width + 0.12), (0, depth + 0.06), (height, height + 0.045), mantel, 0.01),
            block(around(width), (0, 0.04), (0, height), pick(looks.rng, inset, BLACK_PLASTIC, looks.tiles())),
            block(around(mouth + 0.08), (0, 0.05), (0, arch + 0.04), looks.metal()),
            block(around(mouth), (0, 0.055), (0, arch), SHADOW),
            block(around(width), (0, depth + 0.1), (0, 0.04), inset),
            *grate,
        ]
    )


def garbage_bin(looks: Looks) -> Mesh:
    width, squareness = looks.rng.uniform(0.2, 0.4), pick(looks.rng, 2, 2, 6)
    depth, height = width * (1 if squareness == 2 else 0.8), width * looks.rng.uniform(1.1, 2)
    shell, taper = pick(looks.rng, looks.plastic, looks.paint, looks.metal, looks.steel)(), looks.rng.uniform(0.72, 1)
    rings = [(0, 0, 0.01), (taper * width, taper * depth, 0), (width, depth, height)]
    parts = [loft(rings, shell, squareness)]
    if looks.chance(0.55):
        lid = [(width + 0.01, depth + 0.01, height - 0.03), (width, depth, height + 0.01), (0, 0, height + 0.035)]
        parts.append(loft(lid, pick(looks.rng, shell, BLACK_PLASTIC), squareness))
        parts.append(block(around(0.08), (0, taper * depth / 2 + 0.03), (0.01, 0.03), BLACK_PLASTIC))
    elif looks.chance(0.5):
        liner = pick(looks.rng, looks.white(), BLACK_PLASTIC)
        parts.append(
            loft([(width + 0.01, depth + 0.01, z) for z in (height - 0.06, height + 0.005)], liner, squareness)
        )
    return merge(parts)
