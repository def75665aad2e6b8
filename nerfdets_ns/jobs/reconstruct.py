"""`nerfdets reconstruct`: new views, depth, a turntable, a mesh and splats of each object."""

import logging
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from nerfdets_ns.data.objects import DEFAULT_VIEWS, by_area, shrunk
from nerfdets_ns.dataset import ObjectEntry, SplitChoice
from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.images import encode_image, read_color, write_exr_depth, write_gif, write_image
from nerfdets_ns.formats.layouts import open_objects
from nerfdets_ns.formats.meshes import NO_FACES, Mesh, read_mesh, write_mesh, write_points
from nerfdets_ns.formats.object_captures import write_object_capture
from nerfdets_ns.formats.reading import parsing
from nerfdets_ns.formats.reconstructions import (
    IMAGES_FOLDER,
    MESH_FILE,
    POINTS_FILE,
    SPLATS_FILE,
    image_path,
    write_view_names,
)
from nerfdets_ns.formats.splats import Splats, read_splats, write_splats
from nerfdets_ns.formats.weights import find_weights
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.jobs.common import Precision, choose_scenes, each_scene, own_scenes, prepared, with_progress
from nerfdets_ns.jobs.receipts import Receipt
from nerfdets_ns.messages import DataError
from nerfdets_ns.metrics.images import SCORED_SIDE
from nerfdets_ns.metrics.surfaces import surface_points
from nerfdets_ns.scene import Object, Views
from nerfdets_ns.sparse.config import FineTuneMode, FineTuning
from nerfdets_ns.sparse.images import render_rgba, render_views, surrounding_cameras, turntable_cameras
from nerfdets_ns.sparse.reconstruction import Reconstruction, reconstruct_object
from nerfdets_ns.sparse.storage import SHIPPED_WEIGHTS, AnyNetwork, load_network

log = logging.getLogger(__name__)
SUBMISSION_FILE = "submission.zip"
SEED_POINTS = 30_000


def reconstruct(
    data: Path | str,
    out: Path | str,
    weights: Path | str | None = None,
    *,
    split: SplitChoice | None = None,
    views: int | None = None,
    fine_tune: int = 0,
    fine_tune_mode: FineTuneMode = "frozen-encoder",
    turntable_frames: int = 24,
    turntable_size: int | None = None,
    mesh_resolution: int | None = None,
    skip_empty: bool | None = None,
    refine_splats: bool = True,
    dataset: bool = False,
    dataset_views: int = 60,
    dataset_size: int | None = None,
    device: str | None = None,
    precision: Precision = "auto",
    view: bool = False,
) -> dict[str, Path]:
    """Writes `out/<object id>/` for each object and returns those folders. The challenge's also get a submission.

    `data` is OmniObject3D, or captures of objects that may lie anywhere. Without `weights`, the shipped ones run.

    Each object is fine-tuned afresh for `fine_tune` steps, on its input views alone. `mesh_resolution` and
    `skip_empty` default to the weights' own settings. Objects that are done already are skipped, and one that cannot
    be read does not stop the others.

    With `dataset`, `out/<object id>/dataset/` gets renders from all round, for any Nerfstudio method to train on.
    """
    out, entries = Path(out), choose_scenes(open_objects(Path(data), captures=True), split)
    for entry in entries:
        if entry.folder.resolve() in ((out / entry.id).resolve(), *(out / entry.id).resolve().parents):
            raise DataError(f"{out / entry.id} lies in an object's own data. Choose another folder for --out.")
    entries, weights = own_scenes(entries), find_weights(Path(weights or SHIPPED_WEIGHTS))
    network = prepared(load_network(weights), device, precision)
    changes = {"mesh_resolution": mesh_resolution, "skip_empty": skip_empty}
    changes = {name: value for name, value in changes.items() if value is not None}
    network.config = replace(network.config, **changes)  # pyright: ignore[reportAttributeAccessIssue]
    tuning, submitted = FineTuning(fine_tune, fine_tune_mode), []

    turntable = turntable_cameras(turntable_frames, turntable_size or network.affordable_side)
    around = surrounding_cameras(dataset_views, dataset_size or network.affordable_side) if dataset else None
    sizes = turntable_frames, turntable_size, around and (dataset_views, dataset_size)
    settings = views, tuning, sizes, network.config, refine_splats, network.device.type, precision

    def run(entry: ObjectEntry) -> bool:
        obj, receipt = entry.open(), Receipt.of(out / entry.id, (entry.folder, weights), settings)
        if wanted := not receipt.holds():
            for problem in obj.problems:
                log.warning("%s: %s", obj.id, problem)
            result = reconstruct_object(
                network, obj, views, tuning, lambda steps: with_progress(steps, "Fine-tuning", fine_tune)
            )
            with receipt.written():
                write_reconstruction(receipt.folder, result, turntable, refine_splats=refine_splats)
                if around:
                    _write_dataset(receipt.folder / "dataset", result, around)
        if obj.test_shots is not None:
            submitted.append(obj)
        return wanted

    try:
        each_scene(entries, "Reconstructing", run, out)
    finally:
        if submitted:
            _write_submission(out, submitted)
    if view:
        view_objects(network, entries, out, views or DEFAULT_VIEWS, tuning)
    return {entry.id: out / entry.id for entry in entries}


def write_reconstruction(folder: Path, result: Reconstruction, turntable: Cameras, *, refine_splats: bool) -> None:
    obj, choice, network = result.obj, result.choice, result.network
    rendered, names = choice.targets, choice.target_shots.names
    if not obj.framed:
        # Most captures of a few photos have none to spare, and a wrong outline shows first in the inputs.
        rendered = rendered or range(len(names))
        for index, image in zip(choice.inputs, result.inputs.images, strict=True):
            write_image(folder / "inputs" / f"{names[index]}.png", image.permute(1, 2, 0).numpy())
    for index in rendered:
        image, depth = result.render(choice.target_shots.cameras([index]))
        write_image(image_path(folder, names[index]), image)
        write_exr_depth(folder / "depths" / f"{names[index]}_depth.exr", depth, as_blender=obj.framed)
    mesh = result.mesh()
    for name in (MESH_FILE, "mesh.glb"):
        write_mesh(folder / name, mesh, obj.up)
    write_splats(folder / SPLATS_FILE, result.splats(refine=refine_splats))
    if len(turntable):
        images, _ = render_views(network, result.encoded, turntable)
        write_gif(folder / "turntable.gif", images.permute(0, 2, 3, 1).numpy(), seconds=3)
    write_view_names(folder, [obj.shots.names[index] for index in choice.inputs], [names[i] for i in choice.targets])


def view_objects(
    network: AnyNetwork, entries: Sequence[ObjectEntry], out: Path, chosen_views: int, tuning: FineTuning
) -> None:
    """It opens on the meshes and splats that were written, and the controls make others."""
    from nerfdets_ns.jobs.view import serve
    from nerfdets_ns.viz.object_viewer import ObjectViewer

    by_id = {entry.id: entry for entry in entries}

    @lru_cache(maxsize=8)
    def load(object_id: str, views: int, steps: int) -> tuple[Views, Mesh, Splats]:
        result = reconstruct_object(network, by_id[object_id].open(), views, replace(tuning, steps=steps))
        if (views, steps) != (chosen_views, 0):
            return result.preview()
        mesh, splats = read_mesh(out / object_id / MESH_FILE), read_splats(out / object_id / SPLATS_FILE)
        object_from_data = result.obj.data_from_object.inverse().numpy()
        return result.inputs, mesh.moved(object_from_data), splats.moved(object_from_data)

    serve(lambda server: ObjectViewer(server, list(by_id), load, views=chosen_views))


def _write_dataset(folder: Path, result: Reconstruction, cameras: Cameras) -> None:
    """`cameras` are in the unit cube, and the data set is in the data's own frame and units."""
    mesh, views = result.mesh(), with_progress(range(len(cameras)), "Rendering a data set", len(cameras))
    seeds = np.random.default_rng(0).permutation(len(mesh.vertices))[:SEED_POINTS]
    write_object_capture(
        folder,
        cameras.to(torch.float64).moved(result.obj.data_from_object),
        (render_rgba(result.network, result.encoded, cameras[[view]])[0].numpy() for view in views),
        Mesh(mesh.vertices[seeds], NO_FACES, None if mesh.colors is None else mesh.colors[seeds]),
        result.obj.up,
    )


def _write_submission(out: Path, objects: Sequence[Object]) -> None:
    """The challenge takes images of at most 400 pixels, and points in place of the mesh. Earlier objects stay."""
    with (
        FileLock(out / f".{SUBMISSION_FILE}.lock"),  # Other processes add their objects.
        atomic_path(out / SUBMISSION_FILE) as partial,
        zipfile.ZipFile(partial, "w") as archive,
        tempfile.TemporaryDirectory() as scratch,
    ):
        names = {obj.id for obj in objects}
        if (out / SUBMISSION_FILE).exists():
            with parsing(out / SUBMISSION_FILE, "a whole zip file"), zipfile.ZipFile(out / SUBMISSION_FILE) as earlier:
                for entry in earlier.namelist():
                    if names.isdisjoint(entry.split("/")):
                        archive.writestr(entry, earlier.read(entry))
        for obj in objects:
            assert obj.test_shots is not None
            cameras = shrunk(obj.test_shots.stored_cameras, SCORED_SIDE)
            for name in obj.test_shots.names:
                image = by_area(read_color(image_path(out / obj.id, name)), cameras.width, cameras.height)
                archive.writestr(f"output/{obj.id}/{IMAGES_FOLDER}/{name}.png", encode_image(image, ".png"))
            mesh, points = read_mesh(out / obj.id / MESH_FILE), Path(scratch) / POINTS_FILE
            write_points(points, surface_points(mesh.vertices, mesh.faces))
            archive.write(points, f"output/{obj.id}/{POINTS_FILE}")
    log.info("The challenge's submission is %s.", out / SUBMISSION_FILE)
