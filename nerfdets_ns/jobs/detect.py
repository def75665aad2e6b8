"""`nerfdets detect`: finds the objects in rooms, and writes boxes and pictures."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from nerfdets_ns.data.sight import warn_of_unseen_boxes
from nerfdets_ns.dataset import RoomEntry, SplitChoice
from nerfdets_ns.detection.cloud import point_cloud
from nerfdets_ns.detection.detector import SCORING_MIN_SCORE, Detector
from nerfdets_ns.detection.storage import SHIPPED_WEIGHTS, AnyDetector, load_detector
from nerfdets_ns.detection.viewing import Viewing, in_metres
from nerfdets_ns.formats.aliases import as_classes_of
from nerfdets_ns.formats.box_tables import TABLE_FILE, write_box_table
from nerfdets_ns.formats.boxes import BOXES_FILE, box_records, read_boxes, write_room_boxes
from nerfdets_ns.formats.crops import crop_arguments
from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.images import write_image
from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.formats.runs import RunFrame, read_run_frame
from nerfdets_ns.formats.up import parse_up
from nerfdets_ns.formats.weights import find_weights
from nerfdets_ns.geometry.boxes import Boxes, moved
from nerfdets_ns.geometry.similarity import Vector
from nerfdets_ns.jobs.common import Precision, choose_scenes, each_scene, own_scenes, prepared, write_frames
from nerfdets_ns.jobs.receipts import Receipt
from nerfdets_ns.jobs.view import view_rooms
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Room, Views, checked_scale
from nerfdets_ns.viz.display import Display
from nerfdets_ns.viz.glb import glb_bytes

log = logging.getLogger(__name__)


def detect(
    data: Path | str,
    out: Path | str,
    weights: Path | str | None = None,
    *,
    split: SplitChoice | None = None,
    min_score: float | None = None,
    up: Vector | str | None = None,
    scale: float | None = None,
    crop_for: Path | str | None = None,
    device: str | None = None,
    precision: Precision = "auto",
    view: bool = False,
) -> dict[str, Path]:
    """Writes `out/<scene id>/` for each scene, and returns each one's `boxes.json`.

    Without `weights`, it uses the shipped ones. Without `min_score`, the file keeps weak boxes too, for scoring, and
    the pictures show the confident ones. `up` and `scale`, in metres a unit, override what is found for the data.
    `crop_for` names a run of another Nerfstudio method, for which each box then gets `ns-export`'s crop arguments.
    Scenes that are done already are skipped. One that cannot be read does not stop the others: the error comes at the
    end. `view` then serves the results in the browser until it is interrupted.
    """
    up = parse_up(up) if isinstance(up, str) else up
    scale = None if scale is None else checked_scale(scale, "--scale")
    entries = choose_scenes(open_scenes(Path(data)), split)
    for entry in entries:
        require_no_labels_in(Path(out) / entry.id, entry)
    stock_run = None if crop_for is None else read_run_frame(Path(crop_for), entries)
    entries, weights = own_scenes(entries), find_weights(Path(weights or SHIPPED_WEIGHTS))
    detector = prepared(load_detector(weights), device, precision)
    settings = min_score, up, scale, crop_for, detector.device.type, precision
    placed: dict[str, Room] = {}
    displays: dict[str, Display] = {}

    def run(entry: RoomEntry) -> bool:
        receipt = Receipt.of(Path(out) / entry.id, (*entry.sources, weights), settings)
        if not (view or stock_run) and receipt.holds():
            return False
        viewing = in_metres(entry.open(), up=up, scale=scale, device=detector.device)
        room = viewing.room
        for problem in (*room.problems, *_outside_the_grid(room, detector)):
            log.warning("%s: %s", room.id, problem)
        warn_of_unseen_boxes(room.id, room.cameras, room.boxes, room.classes)
        display = display_room(detector, viewing, min_score)
        if view:
            # The photos would take ten times the memory of the rest, and are soon read again.
            placed[room.id], displays[room.id] = room, replace(display, views=display.views[[0]])
        with receipt.written():
            write_results(receipt.folder, room, display, stock_run)
        return True

    each_scene(entries, "Detecting", run, Path(out))
    if view:
        as_placed = [replace(entry, open=partial(placed.__getitem__, entry.id)) for entry in entries]
        shown = detector.confident_score if min_score is None else min_score
        view_rooms(
            as_placed,
            lambda room: displays[room.id].with_thumbnails_of(room),
            Path(out),
            min_score=shown,
            detector=detector,
        )
    return {entry.id: Path(out) / entry.id / BOXES_FILE for entry in entries}


@torch.no_grad()
def display_room(detector: AnyDetector, viewing: Viewing, min_score: float | None = None) -> Display:
    room, views = viewing.room, viewing.views(detector)
    truth = (
        None
        if room.boxes is None
        else room.boxes.relabelled(as_classes_of(room.classes, detector.classes), detector.classes)
    )
    return display_encoded(detector, detector.encode(views), replace(views, features=None), truth, min_score)


def display_encoded(
    detector: AnyDetector, encoded: Any, views: Views, truth: Boxes | None, min_score: float | None = None
) -> Display:
    kept, shown = (SCORING_MIN_SCORE, detector.confident_score) if min_score is None else (min_score, min_score)
    boxes = detector.detect(encoded, kept)
    return Display(detector.classes, boxes, truth, views, *point_cloud(detector, encoded, views), shown)


def write_results(folder: Path, room: Room, display: Display, stock_run: RunFrame | None = None) -> Path:
    confident, classes = display.confident(), display.classes
    write_frames(folder / "frames", room, confident, classes, scores=True)
    write_image(folder / "floor_plan.png", display.plan())
    in_data, points = room.to_data_frame(confident), moved(display.points, room.data_from_room)
    with atomic_path(folder / "scene.glb") as unfinished:
        frame = {"up": room.up, "metres_per_unit": room.metres_per_unit}
        unfinished.write_bytes(glb_bytes(in_data, classes, points=points, colors=display.colors, **frame))
    records, crops = box_records(room.to_data_frame(display.boxes), classes, scores=True), None
    if stock_run and stock_run.scene == room.id:
        crops = [crop_arguments(record, stock_run) for record in records]
        for record, crop in zip(records[: len(confident)], crops, strict=False):
            log.info("%s (%.2f): %s", record["label"], record["score"], crop)
    write_box_table(folder / TABLE_FILE, room.id, records, crops)
    write_room_boxes(folder / BOXES_FILE, room, display.boxes, classes, scores=True)
    return folder / BOXES_FILE


def require_no_labels_in(folder: Path, entry: RoomEntry) -> None:
    """Detections must neither replace true boxes nor pass for them. Only true boxes have a score of 1."""
    own_folder = any(folder.resolve() in (source.resolve(), source.resolve().parent) for source in entry.sources)
    if own_folder or ((folder / BOXES_FILE).exists() and (read_boxes(folder / BOXES_FILE)[0].score == 1).any()):
        raise DataError(f"{folder} holds a scene's own data or true boxes. Choose another folder for --out.")


def _outside_the_grid(room: Room, detector: AnyDetector) -> list[str]:
    if not isinstance(detector, Detector):
        return []
    grid = detector.grid_for(room)
    low, high = grid.bounds[:, :2]
    positions = room.cameras.positions[:, :2]
    outside = int(((positions < low) | (positions > high)).any(dim=1).sum())
    x, y, _ = grid.extent
    remedy = "Objects out there are not found. nerfdets-fast covers any floor."
    return [f"{outside} cameras stand outside the {x:.1f} x {y:.1f} m grid. {remedy}"] if outside else []
