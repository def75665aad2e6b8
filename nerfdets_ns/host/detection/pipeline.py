"""The detection pipeline: what Nerfstudio's trainer, `ns-eval` and viewer call."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from nerfstudio.utils.colormaps import apply_depth_colormap
from nerfstudio.utils.rich_utils import CONSOLE
from torch import Tensor

from nerfdets_ns.dataparsers.rooms import RoomsDataParser
from nerfdets_ns.detection.evaluation import RoomResult, evaluate_room, hold_out, pool_rooms
from nerfdets_ns.detection.fast.detector import FastDetector
from nerfdets_ns.detection.inheritance import inherit
from nerfdets_ns.detection.storage import AnyDetector, load_detector, save_detector
from nerfdets_ns.formats.weights import find_weights
from nerfdets_ns.geometry.cameras import image_rays
from nerfdets_ns.host.detection.datamanager import RoomsDataManager, RoomsDataManagerConfig
from nerfdets_ns.host.detection.model import DetectionModel, DetectionModelConfig
from nerfdets_ns.host.detection.panel import DetectionPanel
from nerfdets_ns.host.pipeline import HostedPipeline, HostedPipelineConfig, write_pictures
from nerfdets_ns.jobs.common import with_progress
from nerfdets_ns.jobs.detect import display_encoded
from nerfdets_ns.messages import DataError, explained_errors
from nerfdets_ns.ops.team import Team
from nerfdets_ns.scene import Example, Views
from nerfdets_ns.viz.tables import box_table

log = logging.getLogger(__name__)


@dataclass
class DetectionPipelineConfig(HostedPipelineConfig):
    """Rooms in, labelled boxes out."""

    _target: type = field(default_factory=lambda: DetectionPipeline)
    datamanager: RoomsDataManagerConfig = field(default_factory=RoomsDataManagerConfig)
    model: DetectionModelConfig = field(default_factory=DetectionModelConfig)

    def settle(self, dataparser: RoomsDataParser) -> int:
        dataset, model, rooms = dataparser.dataset, self.model, len(dataparser.training_entries())
        if model.start_from:
            model.start_from = find_weights(model.start_from).resolve()
        if not model.classes:
            model.classes, model.oriented = dataset.classes, dataset.oriented
        if not model.classes:
            raise DataError(f"{dataset.path}: there is not one true box to learn from. Add boxes to boxes.json.")
        if (batch := self.datamanager.sampling.batch_size(rooms)) % (processes := Team.launched().size):
            log.warning(
                "%d processes share %d rooms a step, so some wait. "
                "Consider --pipeline.datamanager.sampling.rooms-per-step.",
                processes,
                batch,
            )
        return self.datamanager.sampling.steps(rooms)


class DetectionPipeline(HostedPipeline):
    config: DetectionPipelineConfig
    datamanager: RoomsDataManager
    _model: DetectionModel
    main_score = "mAP_0.25"

    @explained_errors()
    def __init__(
        self, config: DetectionPipelineConfig, device: torch.device | str, test_mode: str = "val", **_: Any
    ) -> None:
        super().__init__(config, test_mode)
        self.classes = config.model.classes
        data = self.datamanager = RoomsDataManager(config.datamanager, config.model.detector, self.classes)
        self._model = DetectionModel(config.model, lambda: data.eval_cache.room(data.shown).load_all()).to(device)
        self.panel = DetectionPanel(self._model, data)

    def get_network(self) -> AnyDetector:
        return self._model.detector

    def start_afresh(self, seed: int) -> None:
        detector, model = self._model.detector, self.config.model
        if model.start_from or (model.pretrained and isinstance(detector, FastDetector)):
            name = str(model.start_from or "the shipped weights")
            new = inherit(detector, load_detector(model.start_from), name)
            log.info("Starting from %s. New classes: %s.", name, ", ".join(new) or "none")
        elif isinstance(detector, FastDetector):
            detector.depth.calibrate(self.datamanager.some_features(self.device))
        elif model.pretrained and detector.backbone:
            detector.backbone.load_imagenet_weights()

    def training_batches(self, seed: int, steps: range) -> Iterator[list[Example]]:
        if self.config.model.detector.caches_features:
            self.datamanager.store_features(self.device)
        return self.datamanager.training_batches(seed, steps)

    def eval_example(self) -> Example:
        return self.datamanager.eval_example()

    def shown_pictures(self) -> dict[str, Tensor]:
        return self._pictures(self._model.load_shown())

    def score(self, picture_folder: Path | None = None, *, final: bool) -> dict[str, float]:
        data, detector = self.datamanager, self._model.detector
        own = data.team.share(data.eval_entries)

        def results() -> Iterator[RoomResult]:
            for entry, (views, truth) in zip(own, data.scoring_rooms(own), strict=True):
                if picture_folder:
                    write_pictures(picture_folder / entry.id, self._pictures(views))
                yield evaluate_room(detector, views, truth, data.sampling.ray_border)

        rooms = with_progress(results(), "Scoring rooms", len(own)) if final else results()
        scores = pool_rooms(data.team.joined(lambda: list(rooms)), detector.classes)
        if final:
            CONSOLE.print(box_table(scores))
        return scores

    def save_weights(self, path: Path) -> None:
        save_detector(self._model.detector, path)

    def _pictures(self, views: Views) -> dict[str, Tensor]:
        """The boxes on frames and from above, and a held-out photo beside the field's colour and depth for it."""
        encoded: Any = self._model.detector.encode(views)
        display = display_encoded(self._model.detector, encoded, views, truth=None)
        held_out, sources = hold_out(len(views))
        photo, camera = views.images[held_out[0]], views.cameras[held_out[:1]]
        scale = min(1.0, (self._model.detector.affordable_rays / (camera.width * camera.height)) ** 0.5)
        size = round(camera.height * scale), round(camera.width * scale)
        rendering = self._model.detector.render(encoded[sources], image_rays(camera.resized(*reversed(size))))
        photo = torch.nn.functional.interpolate(photo[None] / 255, size, mode="area")[0].permute(1, 2, 0)
        depth = apply_depth_colormap(rendering.depth.view(*size, 1))
        return {
            "boxes": torch.from_numpy(display.contact_sheet()) / 255,
            "floor_plan": torch.from_numpy(display.plan()) / 255,
            "render": torch.cat([photo, rendering.color.view(*size, 3).clamp(0, 1), depth], dim=1),
        }
