"""Whether fusion and the offsets do what the paper says of them, judged by the rooms' true depth."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Bool, Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from torch import Tensor

from nerfdets_ns.data.examples import draw_rays
from nerfdets_ns.dataset import RoomEntry
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.detection.viewing import Viewing
from nerfdets_ns.detection.workings import workings_of
from nerfdets_ns.geometry.cameras import in_view, project
from nerfdets_ns.jobs.common import prepared
from nerfdets_ns.ops.lookup import FeatureMaps, lookup_reference
from nerfdets_ns.scene import Views, Workings

ROOMS, SURFACE_POINTS = 6, 60_000
NEAR_SURFACE_METRES = 0.15
AT_THE_LIMIT = 0.95


def write_diagnosis(weights: Path, entries: Sequence[RoomEntry], path: Path) -> None:
    detector = prepared(load_detector(weights), None, "auto")
    assert isinstance(detector, Detector)
    rooms = [workings_of(detector, Viewing(entry.open()).views(detector)) for entry in entries[:ROOMS]]
    gaps = [surface_gaps(room) for room in rooms]
    figure = Figure((15, 4.2), layout="constrained")
    fusion, offsets, opacity = figure.subplots(1, 3)

    pairs = [occlusion(room, gap[-1] < NEAR_SURFACE_METRES) for room, gap in zip(rooms, gaps, strict=True)]
    hidden, shares = torch.cat(pairs, dim=1)
    _plot_means(fusion, hidden, shares, torch.linspace(-0.35, 2.05, 13))
    fusion.axhline(1, color="grey", linestyle=":")
    fusion.set(title="Fusion, at points on surfaces", xlabel="metres hidden behind what the view shows")
    fusion.set(ylabel="weight, where the mean is 1")

    # No loss reaches the points behind walls, which are most of the grid.
    shown = torch.cat([in_sight(room) for room in rooms])
    gap, bins = torch.cat(gaps, dim=1)[:, shown], torch.linspace(0, 1, 11)
    places = torch.cat([room.sampled_at for room in rooms], dim=1)[:, shown]
    reach = (places - places[0]).abs() / (detector.config.max_offset * detector.grid.cell)
    for stage in range(1, len(gap)):
        stuck = (reach[stage] > AT_THE_LIMIT).float().mean()
        _plot_means(offsets, gap[0], gap[stage], bins, f"stage {stage + 1}: {stuck:.0%} at their limit")
    offsets.plot([0, 1], [0, 1], color="grey", linestyle=":", label="no offset")
    offsets.set(title="Offsets", xlabel="metres from the grid's point to a surface", ylabel="from the sample")
    offsets.legend()

    _plot_means(opacity, gap[0], torch.cat([room.opacity[0] for room in rooms])[shown], bins)
    opacity.set(title="Opacity", xlabel="metres to a surface", ylim=(0, None))
    figure.savefig(path, dpi=90)


def surface_gaps(workings: Workings) -> Float[Tensor, "stage point"]:
    """From each sample to the nearest surface that a view shows."""
    pixels = draw_rays(workings.views, SURFACE_POINTS, 0, np.random.default_rng(0))
    surface = KDTree(pixels.rays.at(pixels.depth[:, None])[:, 0].numpy())
    return torch.tensor(surface.query(workings.sampled_at.numpy())[0]).float()


def in_sight(workings: Workings) -> Bool[Tensor, " point"]:
    """The grid's points that some view shows: in the open, or on a surface."""
    return (_hidden_by(workings.sampled_at[0], workings.views) < NEAR_SURFACE_METRES).any(0)


def occlusion(workings: Workings, chosen: Tensor) -> Float[Tensor, "2 pair"]:
    """For each view that faces a point: how far the point is hidden in it, and its weight as a multiple of the mean."""
    weights, hidden = workings.view_weights[:, chosen], _hidden_by(workings.sampled_at[-1, chosen], workings.views)
    return torch.stack([hidden, weights * (weights > 0).sum(0)])[:, hidden.isfinite()]


def _hidden_by(points: Float[Tensor, "point 3"], views: Views) -> Float[Tensor, "view point"]:
    """Metres behind the surface that each view shows there, and NaN where it shows none."""
    assert views.depth is not None
    pixels, depth = project(points, views.cameras)
    shown = lookup_reference(FeatureMaps(views.depth[..., None], nearest=True), pixels)[..., 0]
    return (depth - shown).where(in_view(pixels, depth, views.cameras) & (shown > 0), torch.nan)


def _plot_means(chart: Axes, x: Tensor, y: Tensor, edges: Tensor, label: str = "") -> None:
    bins = [(low <= x) & (x < high) for low, high in pairwise(edges)]
    chart.plot([x[one].mean() for one in bins], [y[one].mean() for one in bins], marker="o", label=label)
