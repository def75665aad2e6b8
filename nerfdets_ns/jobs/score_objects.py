"""`nerfdets score` for objects: compares new views and surfaces with the true ones."""

import logging
from collections.abc import Iterator
from pathlib import Path

import torch
from jaxtyping import UInt8
from torch import Tensor

from nerfdets_ns.data.objects import by_area, load_shots, on_black, score_mesh, sized_by_depth, true_surface
from nerfdets_ns.dataset import ObjectEntry, SplitChoice
from nerfdets_ns.formats.images import read_rgba
from nerfdets_ns.formats.layouts import open_objects
from nerfdets_ns.formats.meshes import read_mesh
from nerfdets_ns.formats.reading import such_as
from nerfdets_ns.formats.reconstructions import MESH_FILE, VIEWS_FILE, find_surface, image_path, read_view_names
from nerfdets_ns.jobs.common import choose_scenes, with_progress
from nerfdets_ns.messages import DataError
from nerfdets_ns.metrics.images import SCORED_SIDE, score_images
from nerfdets_ns.metrics.surfaces import WORST_CHAMFER, pool_objects
from nerfdets_ns.scene import Object, Shots

log = logging.getLogger(__name__)
Pair = tuple[UInt8[Tensor, "1 3 height width"], UInt8[Tensor, "1 3 height width"]]


def score_objects(
    data: Path, results: Path, split: SplitChoice | None = None, out: Path | None = None
) -> dict[str, float]:
    """PSNR, SSIM and Chamfer distances: means over the objects, and over those with each number of input views.

    `results` is what `reconstruct` wrote, or an unpacked submission. Every object of the split needs its result.
    """
    chosen = choose_scenes(open_objects(data, captures=True), split)
    if not (entries := [entry for entry in chosen if entry.labelled]):
        raise DataError(f"{data} has no true images of the target views. Put the challenge's test/ beside train/.")
    if withheld := [entry.id for entry in chosen if not entry.labelled]:
        log.warning("%d objects have no true images and are left out: %s.", len(withheld), such_as(withheld))
    if not (results / entries[0].id).is_dir() and (results / "output").is_dir():
        results = results / "output"  # The folder within a submission's zip.
    if missing := [entry.id for entry in entries if not (results / entry.id).is_dir()]:
        raise DataError(
            f"{results} has no folder for {len(missing)} of the {len(entries)} objects: {such_as(missing)}. "
            "Run `nerfdets reconstruct` on them, or score the split that it ran on with --split."
        )
    rows = [_score(entry, results / entry.id) for entry in with_progress(entries, "Scoring", len(entries))]
    for key, lack in (("psnr", "target views"), ("chamfer", "scan or depth")):
        if names := [entry.id for entry, (_, scores) in zip(entries, rows, strict=True) if key not in scores]:
            log.warning("%d objects have no %s, and so no %s: %s.", len(names), lack, key, such_as(names))
    if not (pooled := pool_objects(rows)):
        raise DataError(f"{data} has nothing to score against. Keep some frames as targets, with a smaller --views.")
    if out:
        psnrs = [(scores["psnr"], entry) for entry, (_, scores) in zip(entries, rows, strict=True) if "psnr" in scores]
        _draw_worst(out, results, psnrs)
    return pooled


def _draw_worst(out: Path, results: Path, psnrs: list[tuple[float, ObjectEntry]]) -> None:
    from nerfdets_ns.viz import charts  # Matplotlib is slow to import.

    pictures = {}
    for psnr, entry in sorted(psnrs, key=lambda one: one[0])[: charts.WORST_SCENES]:
        _, pairs = _compared_views(entry.open(), entry, results / entry.id)
        worst = min(pairs, key=lambda pair: score_images(*pair)["psnr"])
        pictures[f"{entry.id}: {psnr:.1f} dB"] = torch.cat(worst)
    if pictures:
        charts.write_worst_objects(out / charts.WORST_FILE, pictures)
        log.info("Wrote %s to %s.", charts.WORST_FILE, out)


def _score(entry: ObjectEntry, folder: Path) -> tuple[int | None, dict[str, float]]:
    obj = entry.open()
    for problem in obj.problems:
        log.warning("%s: %s", obj.id, problem)
    views, pairs = _compared_views(obj, entry, folder)
    return views, pool_objects([(None, score_images(*pair)) for pair in pairs]) | _score_surface(
        sized_by_depth(obj), folder
    )


def _compared_views(obj: Object, entry: ObjectEntry, folder: Path) -> tuple[int | None, Iterator[Pair]]:
    shots = obj.test_shots or obj.shots
    views, targets = _targets(obj, shots, folder, held_out=entry.split == "test")
    if missing := [name for name in targets if not image_path(folder, name).is_file()]:
        raise DataError(
            f"{folder} has no image for {len(missing)} of the {len(targets)} target views: {such_as(missing)}. "
            "Run `nerfdets reconstruct` on this object again."
        )
    return views, (_render_and_photo(obj, shots, name, image_path(folder, name)) for name in targets)


def _targets(obj: Object, shots: Shots, folder: Path, *, held_out: bool) -> tuple[int | None, list[str]]:
    """The number of inputs, where it is known, and the names of the frames to score."""
    recorded = read_view_names(folder)
    if obj.test_shots is not None:
        inputs = recorded.inputs if recorded else obj.shots.names
        return len(inputs), [name for name in shots.names if name not in inputs]
    if recorded is None:
        if held_out:  # The challenge's truth, all of which is for scoring.
            return None, list(shots.names)
        raise DataError(
            f"{folder} has no {VIEWS_FILE}, so its inputs cannot be told from its targets. Run `nerfdets reconstruct`, "
            'or write it as {"inputs": [frame names], "targets": [frame names]}.'
        )
    if strangers := [name for name in recorded.targets if name not in shots.names]:
        raise DataError(
            f"{folder / VIEWS_FILE}: {obj.id} has no frame named {such_as(strangers)}. "
            "Score against the data that `nerfdets reconstruct` ran on."
        )
    return len(recorded.inputs), [name for name in dict.fromkeys(recorded.targets) if name not in recorded.inputs]


def _render_and_photo(obj: Object, shots: Shots, name: str, path: Path) -> Pair:
    rendered = on_black(read_rgba(path))[..., :3]
    height, width, _ = rendered.shape
    stored = shots.cameras([index := shots.names.index(name)])
    if abs(width * stored.height - height * stored.width) > max(stored.width, stored.height):
        raise DataError(
            f"{path}: the image is {width} x {height}, but the true one is {stored.width} x {stored.height}. "
            "Render it in the same proportions."
        )
    truth = load_shots(obj, shots, [index], min(SCORED_SIDE, max(width, height)), depth=False)
    small = by_area(rendered, truth.cameras.width, truth.cameras.height)
    return torch.from_numpy(small).permute(2, 0, 1)[None], truth.images


def _score_surface(obj: Object, folder: Path) -> dict[str, float]:
    if (truth := true_surface(obj)) is None:
        return {}
    try:
        if (path := find_surface(folder)) is None:
            raise DataError(f"{folder} has no {MESH_FILE}.")
        if not len((mesh := read_mesh(path)).vertices):
            raise DataError(f"{path} is empty.")
    except DataError as error:
        log.warning("%s %s gets the worst Chamfer distance.", error, obj.id)
        return dict(WORST_CHAMFER)
    return score_mesh(mesh, truth, obj.scale)
