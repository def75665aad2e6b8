"""Detection in one room of many views. Each function prepares the work, and returns what is timed."""

from collections.abc import Callable
from unittest.mock import patch

import torch

from nerfdets_ns.data.frames import load_views
from nerfdets_ns.detection import released
from nerfdets_ns.detection.config import NERFDET
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.encoded import Encoded
from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.detection.viewing import Viewing
from nerfdets_ns.formats.scannet_labels import CLASSES
from nerfdets_ns.ops.lift import lift_reference
from nerfdets_ns.ops.resnet import normalize
from nerfdets_ns.scene import Room


def dense_nerfdet(room: Room, device: str) -> Callable[[], object]:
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

    return run


def fast(room: Room, device: str) -> Callable[[], object]:
    """The shipped defaults. Unlike the baseline's, its time includes choosing and resizing the views."""
    detector = load_detector().to(device)

    def run() -> object:
        return detector.detect(detector.encode(Viewing(room).views(detector)))  # pyright: ignore[reportArgumentType]

    return run
