"""Detection in one room of many views. Each function prepares the work, and returns what is timed."""

from dataclasses import replace
from unittest.mock import patch

import torch

from benchmarks.measure import Row, Timed
from nerfdets_ns.data.frames import load_views
from nerfdets_ns.detection import released
from nerfdets_ns.detection.config import NERFDET
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.encoded import Encoded
from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.detection.viewing import Viewing
from nerfdets_ns.formats.arrays import ArrayFrames
from nerfdets_ns.formats.scannet_labels import CLASSES
from nerfdets_ns.ops.lift import lift_reference
from nerfdets_ns.ops.resnet import normalize
from nerfdets_ns.scene import Room
from nerfdets_ns.synthetic.furnished.library import Library
from nerfdets_ns.synthetic.furnished.rooms import make_furnished_room

VIEWS, QUICK_VIEWS = 100, 20


def filmed_room(quick: bool) -> Room:
    views = QUICK_VIEWS if quick else VIEWS
    room = make_furnished_room(Library(None, {}, {}), seed=11, index=0, frames=views)
    return replace(room, frames=ArrayFrames([room.frames.color(index) for index in range(views)]))


def dense_nerfdet(room: Room, device: str) -> Timed:
    """As the released program runs: float32, all views in one batch, and every point looked up in every view."""
    config = NERFDET.detector
    torch.manual_seed(0)
    detector = Detector(config, CLASSES, oriented=False).to(device).eval()
    views = load_views(room, range(len(room.cameras)), config.images).to(device)

    def run() -> object:
        colors = views.images.permute(0, 2, 3, 1) / 255
        stages = detector.backbone(normalize(colors).permute(0, 3, 1, 2).contiguous())[1:]
        features = detector.fpn(stages).permute(0, 2, 3, 1)
        del stages
        encoded = Encoded(views.cameras, colors, features, detector.field.mapping(features), detector.grid)
        with patch.object(released, "lift", lift_reference):
            return detector.detect(encoded)

    return Timed(run)


def fast(room: Room, device: str) -> Timed:
    """The shipped defaults. Unlike the baseline's, its time includes choosing and resizing the views."""
    detector = load_detector().to(device)

    def run() -> object:
        return detector.detect(detector.encode(Viewing(room).views(detector)))  # pyright: ignore[reportArgumentType]

    return Timed(run)


ROWS = [Row("detect-fast", filmed_room, dense_nerfdet, fast)]
