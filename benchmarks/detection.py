"""Detection in one room of many views, and a training step on it. Each function prepares what is timed."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from benchmarks.measure import Row, Timed
from benchmarks.plain import PlainDetector, plain_operations
from nerfdets_ns.data.examples import draw_example
from nerfdets_ns.data.frames import load_views
from nerfdets_ns.detection.config import NERFDET, NERFDETS, DetectorConfig, Method
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.detection.viewing import Viewing
from nerfdets_ns.fit import Fitter
from nerfdets_ns.formats.arrays import ArrayFrames
from nerfdets_ns.ops.precision import set_precision
from nerfdets_ns.scene import Room, Views
from nerfdets_ns.synthetic.furnished.library import Library
from nerfdets_ns.synthetic.furnished.rooms import make_furnished_room

VIEWS, QUICK_VIEWS = 100, 4
QUICK_DETECTOR = {"grid": (20, 20, 8), "backbone": "resnet18", "width": 64, "head_width": 32}
QUICK_RAYS = 128


@dataclass(frozen=True)
class Filmed:
    room: Room
    quick: bool

    def views(self, method: Method[DetectorConfig]) -> Views:
        """With ScanNet's grid, which does not grow."""
        return replace(load_views(self.room, range(len(self.room.cameras)), method.detector.images), fixed_grid=True)

    def detector(self, kind: type[Detector], method: Method[DetectorConfig], device: str) -> Detector:
        """With seeded weights, since their values do not change the time."""
        torch.manual_seed(0)
        with torch.device(device):
            config = replace(method.detector, **QUICK_DETECTOR) if self.quick else method.detector
            detector = kind(config, self.room.classes, oriented=False)
        if kind is not PlainDetector:
            set_precision(detector, "auto")
        return detector


def filmed_room(quick: bool) -> Filmed:
    views = QUICK_VIEWS if quick else VIEWS
    room = make_furnished_room(Library(None, {}, {}), seed=11, index=0, frames=views)
    return Filmed(replace(room, frames=ArrayFrames([room.frames.color(index) for index in range(views)])), quick)


def detection(filmed: Filmed, kind: type[Detector], method: Method[DetectorConfig], device: str) -> Timed:
    """Untrained scores are low, so there is no threshold: every candidate goes through NMS."""
    detector, views = filmed.detector(kind, method, device).eval(), filmed.views(method).to(device)
    return Timed(lambda: detector.detect(detector.encode(views), 0), figures=lambda boxes: {"boxes": len(boxes)})


def training(filmed: Filmed, kind: type[Detector], method: Method[DetectorConfig], device: str) -> Timed:
    """One update from one room, with its copy to the device."""
    views, boxes = filmed.views(method), filmed.room.boxes
    assert boxes is not None
    sampling = replace(method.sampling, rays=QUICK_RAYS) if filmed.quick else method.sampling
    upright = replace(boxes, yaw=torch.zeros_like(boxes.yaw))
    example = draw_example(views.__getitem__, len(views), upright, sampling, np.random.default_rng(0))
    fitter = Fitter(filmed.detector(kind, method, device), method.recipe, steps=1)
    return Timed(torch.enable_grad()(lambda: fitter.step(0, [example])))


def dense_nerfdet(filmed: Filmed, device: str) -> Timed:
    timed = detection(filmed, PlainDetector, NERFDET, device)
    return replace(timed, run=plain_operations()(timed.run))


def dense_nerfdet_step(filmed: Filmed, device: str) -> Timed:
    timed = training(filmed, PlainDetector, NERFDET, device)
    return replace(timed, run=plain_operations()(timed.run))


def nerfdet(filmed: Filmed, device: str) -> Timed:
    return detection(filmed, Detector, NERFDET, device)


def nerfdets(filmed: Filmed, device: str) -> Timed:
    return detection(filmed, Detector, NERFDETS, device)


def nerfdet_step(filmed: Filmed, device: str) -> Timed:
    return training(filmed, Detector, NERFDET, device)


def nerfdets_step(filmed: Filmed, device: str) -> Timed:
    return training(filmed, Detector, NERFDETS, device)


def fast(filmed: Filmed, device: str) -> Timed:
    """The shipped defaults. Unlike the baseline's, its time includes choosing and resizing the views."""
    detector = load_detector().to(device)
    set_precision(detector, "auto")

    def run() -> object:
        return detector.detect(detector.encode(Viewing(filmed.room).views(detector)))  # pyright: ignore[reportArgumentType]

    return Timed(run)


ROWS = [
    Row("detect-nerfdet", filmed_room, dense_nerfdet, nerfdet),
    Row("detect-nerfdets", filmed_room, dense_nerfdet, nerfdets),
    Row("detect-fast", filmed_room, dense_nerfdet, fast),
    Row("train-nerfdet", filmed_room, dense_nerfdet_step, nerfdet_step),
    Row("train-nerfdets", filmed_room, dense_nerfdet_step, nerfdets_step),
]
