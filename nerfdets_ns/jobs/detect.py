"""`nerfdets detect`: finds the objects in rooms, and writes boxes and pictures."""

import logging
from functools import partial
from pathlib import Path

import torch

from nerfdets_ns.data.frames import load_views, spread_evenly
from nerfdets_ns.dataset import RoomEntry, SplitChoice
from nerfdets_ns.detection.cloud import point_cloud
from nerfdets_ns.detection.detector import SCORING_MIN_SCORE, Detector
from nerfdets_ns.detection.encoded import Encoded
from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.formats.boxes import BOXES_FILE, read_boxes, write_boxes
from nerfdets_ns.formats.files import atomic_path
from nerfdets_ns.formats.images import write_image
from nerfdets_ns.formats.layouts import open_scenes
from nerfdets_ns.geometry.boxes import Boxes, moved
from nerfdets_ns.jobs.common import Precision, choose_scenes, each_scene, prepared, write_frames
from nerfdets_ns.jobs.view import view_rooms
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Room, Views
from nerfdets_ns.viz.display import CONFIDENT_SCORE, Display
from nerfdets_ns.viz.glb import glb_bytes

log = logging.getLogger(__name__)


def detect(
    data: Path | str,
    out: Path | str,
    weights: Path | str,
    *,
    split: SplitChoice | None = None,
    min_score: float | None = None,
    device: str | None = None,
    precision: Precision = "auto",
    view: bool = False,
) -> dict[str, Path]:
    """Writes `out/<scene id>/` for each scene, and returns each one's `boxes.json`.

    Without `min_score`, the file keeps weak boxes too, for scoring, and the pictures show the confident ones.
    A scene that cannot be read does not stop the others: the error comes at the end. `view` then serves the results
    in the browser until it is interrupted.
    """
    entries = choose_scenes(open_scenes(Path(data)), split)
    for entry in entries:
        require_no_labels_in(Path(out) / entry.id, entry)
    detector = prepared(load_detector(Path(weights)), device, precision)
    kept, drawn = (SCORING_MIN_SCORE, CONFIDENT_SCORE) if min_score is None else (min_score, min_score)

    def run(entry: RoomEntry) -> Path:
        room = entry.open()
        for problem in (*room.problems, *_outside_the_grid(room, detector)):
            log.warning("%s: %s", room.id, problem)
        return write_results(Path(out) / room.id, room, display_room(detector, room, kept), drawn)

    written = each_scene(entries, "Detecting", run, Path(out))
    if view:
        view_rooms(entries, partial(display_room, detector), Path(out), min_score=drawn)
    return written


def display_room(detector: Detector, room: Room, min_score: float = SCORING_MIN_SCORE) -> Display:
    views = load_views(room, spread_evenly(len(room.cameras), detector.config.views), detector.config.images)
    truth = None if room.boxes is None else room.boxes.relabelled(room.classes, detector.classes)
    with torch.no_grad():
        return display_encoded(detector, detector.encode(views), views, truth, min_score)


def display_encoded(
    detector: Detector, encoded: Encoded, views: Views, truth: Boxes | None, min_score: float = SCORING_MIN_SCORE
) -> Display:
    boxes = detector.detect(encoded, min_score)
    return Display(detector.classes, boxes, truth, views, *point_cloud(detector, encoded, views))


def write_results(folder: Path, room: Room, display: Display, drawn_score: float = CONFIDENT_SCORE) -> Path:
    confident, classes = display.confident(drawn_score), display.classes
    write_frames(folder / "frames", room, confident, classes, scores=True)
    write_image(folder / "floor_plan.png", display.plan(drawn_score))
    points = moved(display.points, room.data_from_room)
    with atomic_path(folder / "scene.glb") as unfinished:
        unfinished.write_bytes(glb_bytes(room.to_data_frame(confident), classes, points=points, colors=display.colors))
    write_boxes(folder / BOXES_FILE, room.to_data_frame(display.boxes), classes, scores=True)
    return folder / BOXES_FILE


def require_no_labels_in(folder: Path, entry: RoomEntry) -> None:
    """Detections must neither replace true boxes nor pass for them. Only true boxes have a score of 1."""
    own_folder = any(folder.resolve() in (source.resolve(), source.resolve().parent) for source in entry.sources)
    if own_folder or ((folder / BOXES_FILE).exists() and (read_boxes(folder / BOXES_FILE)[0].score == 1).any()):
        raise DataError(f"{folder} holds a scene's own data or true boxes. Choose another folder for --out.")


def _outside_the_grid(room: Room, detector: Detector) -> list[str]:
    grid = detector.grid_for(room)
    low, high = grid.bounds[:, :2]
    positions = room.cameras.positions[:, :2]
    outside = int(((positions < low) | (positions > high)).any(dim=1).sum())
    x, y, _ = grid.extent
    return (
        [f"{outside} cameras stand outside the {x:.1f} x {y:.1f} m grid. Objects out there are not found."]
        if outside
        else []
    )
