"""The data that `benchmarks.paths` runs the commands on."""

import zlib
from pathlib import Path

import cv2
import numpy as np

from nerfdets_ns.formats.boxes import BOXES_FILE, write_boxes
from nerfdets_ns.formats.images import to_millimetres
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.jobs.synth import synth_rooms
from nerfdets_ns.synthetic.groups import CLASSES
from nerfdets_ns.synthetic.rooms import make_room
from tests.formats import writers

SCAN_FRAMES, SCAN_COLOR, SCAN_DEPTH = 1500, (1296, 968), (640, 480)
TRUE_BOXES, FOUND_BOXES = 20, 100


def rooms(work: Path, count: int, frames: int = 30) -> Path:
    """A folder of so many rendered rooms. Each is rendered once, whoever asks."""
    folder = work / f"rooms-{count}-{frames}"
    folder.mkdir(exist_ok=True)
    for room in synth_rooms(work / f"rendered-{frames}", count=count, frames=frames):
        if not (folder / room.name).exists():
            (folder / room.name).symlink_to(room)
    return folder


def scans(work: Path, count: int) -> Path:
    """Raw ScanNet scans of the usual size, whose recordings are links to one file. Their meshes are tiny."""
    recording, root = work / "recording.sens", work / f"scannet-{count}"
    if not recording.exists():
        _write_recording(recording)
    for index in range(count):
        folder = root / "scans" / f"scene{index:04d}_00"
        writers.write_scan_labels(root, folder)
        (folder / f"{folder.name}.sens").hardlink_to(recording)
    return root


def box_files(work: Path, count: int) -> tuple[Path, Path]:
    """True boxes and detections, all rotated. Each detection lies near a true box of its class."""
    random, truth, found = np.random.default_rng(0), work / f"true-{count}", work / f"found-{count}"
    for index in range(count):
        rows = random.uniform([-3, -3, 0, 0.5, 0.5, 0.5, -3], [3, 3, 1, 2, 2, 2, 3], (TRUE_BOXES, 7))
        labels, near = random.integers(len(CLASSES), size=TRUE_BOXES), random.integers(TRUE_BOXES, size=FOUND_BOXES)
        guesses = rows[near] + random.uniform(-0.3, 0.3, (FOUND_BOXES, 7))
        for folder, row, label, score in (
            (truth, rows, labels, None),
            (found, guesses, labels[near], random.random(FOUND_BOXES)),
        ):
            boxes = Boxes.of(row[:, :3], row[:, 3:6], label, row[:, 6], score)
            write_boxes(folder / f"room{index}" / BOXES_FILE, boxes, CLASSES, scores=score is not None)
    return truth, found


def _write_recording(path: Path) -> None:
    """A few rendered frames, enlarged and repeated. Noise makes them as large, and as slow to decode, as photos."""
    room, random, frames = make_room(0, 0, frames=30), np.random.default_rng(0), []
    cameras = room.stored_cameras.resized(*SCAN_COLOR)
    for index, pose in enumerate(np.linalg.inv(writers.ALIGNMENT) @ cameras.world_from_camera.numpy()):
        color = cv2.resize(room.frames.color(index), SCAN_COLOR) + random.integers(-2, 3, (*SCAN_COLOR[::-1], 1))
        depth = to_millimetres(cv2.resize(np.asarray(room.depth(index)), SCAN_DEPTH))
        photo = writers.encoded(color.clip(0, 255).astype(np.uint8), ".jpg")
        frames.append(writers.sens_frame(pose, photo, zlib.compress(depth.tobytes())))
    with path.open("wb") as file:
        file.write(writers.sens_header(cameras.intrinsics[0].numpy(), (*SCAN_COLOR, *SCAN_DEPTH), SCAN_FRAMES))
        file.writelines(frames[index * len(frames) // SCAN_FRAMES] for index in range(SCAN_FRAMES))
