"""How close a surface is to the true one, by the OmniObject3D challenge's rules. Lengths are the unit cube's."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from jaxtyping import Float, Integer

SPACING = 0.01
CLIP = 0.1
WORST_CHAMFER = {"chamfer": CLIP, "chamfer_unclipped": 2 * math.sqrt(3), "chamfer_dropped": 1.0}
"""For a prediction that is nowhere near. The unclipped figure is the diagonal of the cube [-1, 1]^3."""
MAX_STEPS_PER_EDGE = 512
MAX_CELLS = 4_000_000


def surface_points(
    vertices: Float[np.ndarray, "vertex 3"], faces: Integer[np.ndarray, "face 3"], spacing: float = SPACING
) -> Float[np.ndarray, "point 3"]:
    """The vertices and a grid of points on each triangle, thinned to `spacing`."""
    vertices = np.asarray(vertices, np.float64)
    origin = vertices[faces[:, 0]]
    a, b = vertices[faces[:, 1]] - origin, vertices[faces[:, 2]] - origin
    lengths = np.linalg.norm([a, b], axis=-1)
    with np.errstate(all="ignore"):  # A triangle without area gets no steps.
        step = spacing * np.sqrt(lengths.prod(axis=0) / np.linalg.norm(np.cross(a, b), axis=-1))
        steps = np.floor(np.nan_to_num(lengths / step)).clip(max=MAX_STEPS_PER_EDGE)
    # Only a surface far larger than anything in the cube meets either limit. It is sampled more coarsely.
    steps = (steps * min(1.0, math.sqrt(MAX_CELLS / max(steps.prod(axis=0).sum(), 1)))).astype(np.int64)

    cells = steps.prod(axis=0)
    face = np.repeat(np.arange(len(faces)), cells)
    row, column = np.divmod(np.arange(len(face)) - (cells.cumsum() - cells)[face], steps[1, face])
    u, v = (row + 0.5) / steps[0, face], (column + 0.5) / steps[1, face]
    inside = u + v < 1
    face, u, v = face[inside], u[inside, None], v[inside, None]
    return thin(np.concatenate([vertices, origin[face] + u * a[face] + v * b[face]]), spacing)


def thin(points: Float[np.ndarray, "point 3"], spacing: float = SPACING) -> Float[np.ndarray, "kept 3"]:
    """In a seeded random order, each point that is left removes all others within `spacing`."""
    from scipy.spatial import KDTree

    points = np.random.default_rng(0).permutation(points)
    kept, start = points[:0], 0
    # The batches double, so what is kept already removes most of each: few pairs remain, however dense the points.
    while start < len(points):
        batch = points[start : 2 * start + 1024]
        start += len(batch)
        batch = batch[np.isinf(KDTree(kept).query(batch, distance_upper_bound=spacing)[0])]
        pairs = KDTree(batch).query_pairs(spacing, output_type="ndarray")
        alive = np.ones(len(batch), bool)
        while len(pairs):
            earlier, later = pairs.T
            alive[later[~np.isin(earlier, later)]] = False  # A point that no earlier one is near is sure to stay.
            pairs = pairs[alive[earlier] & alive[later]]
        kept = np.concatenate([kept, batch[alive]])
    return kept


def chamfer(predicted: Float[np.ndarray, "point 3"], truth: Float[np.ndarray, "true_point 3"]) -> dict[str, float]:
    """The mean distance to the other set's nearest point, averaged over both directions.

    "chamfer" is the challenge's figure, which drops distances of 0.1 or more. "chamfer_dropped" is the share that it
    drops, and "chamfer_unclipped" keeps them.
    """
    from scipy.spatial import KDTree

    if not len(predicted) or not np.isfinite(predicted).all():
        return dict(WORST_CHAMFER)
    both = [np.asarray(KDTree(to).query(points)[0]) for points, to in ((predicted, truth), (truth, predicted))]
    if not (both[0] < CLIP).any() or not np.isfinite(both[0]).all():
        return dict(WORST_CHAMFER)
    return {
        "chamfer": float(np.mean([distances[distances < CLIP].mean() for distances in both])),
        "chamfer_unclipped": float(np.mean([distances.mean() for distances in both])),
        "chamfer_dropped": float(np.mean([(distances >= CLIP).mean() for distances in both])),
    }


def pool_objects(rows: Sequence[tuple[int | None, dict[str, float]]]) -> dict[str, float]:
    """From each object's number of input views, if known, and scores to their means: "psnr", "psnr_3view" and so on."""
    pooled = defaultdict(list)
    for views in (None, *sorted({views for views, _ in rows if views is not None})):
        for scores in (scores for own, scores in rows if views in (None, own)):
            for name, value in scores.items():
                pooled[name if views is None else f"{name}_{views}view"].append(value)
    return {name: fmean(values) for name, values in pooled.items()}
