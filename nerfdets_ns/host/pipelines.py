"""The detection pipeline: what Nerfstudio's trainer, `ns-eval` and viewer call."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from nerfstudio.pipelines.base_pipeline import Pipeline, VanillaPipeline, VanillaPipelineConfig
from nerfstudio.utils.colormaps import apply_depth_colormap
from nerfstudio.utils.rich_utils import CONSOLE
from torch import Tensor

from nerfdets_ns.detection.cloud import affordable_rays
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.evaluation import evaluate, hold_out
from nerfdets_ns.detection.storage import require_fit
from nerfdets_ns.formats.images import write_image
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.geometry.cameras import image_rays
from nerfdets_ns.host.datamanager import RoomsDataManager, RoomsDataManagerConfig
from nerfdets_ns.host.models import DetectionModel, DetectionModelConfig
from nerfdets_ns.host.panels import DetectionPanel
from nerfdets_ns.jobs.common import with_progress
from nerfdets_ns.jobs.detect import display_encoded
from nerfdets_ns.messages import explained_errors, show_messages
from nerfdets_ns.scene import Views
from nerfdets_ns.viz.tables import score_table


@dataclass
class DetectionPipelineConfig(VanillaPipelineConfig):
    """Rooms in, labelled boxes out."""

    _target: type = field(default_factory=lambda: DetectionPipeline)
    datamanager: RoomsDataManagerConfig = field(default_factory=RoomsDataManagerConfig)
    model: DetectionModelConfig = field(default_factory=DetectionModelConfig)


class DetectionPipeline(VanillaPipeline):
    datamanager: RoomsDataManager
    _model: DetectionModel

    @explained_errors()
    def __init__(
        self, config: DetectionPipelineConfig, device: torch.device | str, test_mode: str = "val", **_: Any
    ) -> None:
        Pipeline.__init__(self)
        show_messages()
        self.config, self.test_mode, self.world_size = config, test_mode, 1
        data = self.datamanager = RoomsDataManager(config.datamanager, config.model.detector, test_mode)
        self._model = DetectionModel(config.model, data.eval_cache.room(data.shown).load_all).to(device)
        self.panel = DetectionPanel(self._model, data)

    def get_detector(self) -> Detector:
        return self._model.detector

    @explained_errors()
    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool | None = None) -> Any:
        """Always strictly. Nerfstudio's own falls back to a partial load without a word."""
        require_fit(self, dict(state_dict), "The run's checkpoint")
        return torch.nn.Module.load_state_dict(self, state_dict)

    @torch.no_grad()
    def get_eval_loss_dict(self, step: int) -> Any:
        self.eval()
        return {}, self._model.detector(self.datamanager.eval_example(self._model.detector.classes).to(self.device)), {}

    def get_eval_image_metrics_and_images(self, step: int) -> Any:
        self.eval()
        images = self._pictures(self.datamanager.eval_cache.room(self.datamanager.shown).load_all())
        return {"num_rays": images["render"][..., 0].numel()}, images

    @explained_errors()
    def get_average_eval_image_metrics(
        self, step: int | None = None, output_path: Path | None = None, get_std: bool = False
    ) -> dict[str, float]:
        """The scores over all scenes. Training passes `step`, and `ns-eval` does not."""
        return self.score(output_path, report=step is None)

    def score(self, picture_folder: Path | None = None, *, report: bool) -> dict[str, float]:
        self.eval()
        data = self.datamanager
        rooms = data.scoring_rooms(self._model.detector.classes)
        if picture_folder:
            rooms = self._with_pictures(rooms, picture_folder)
        if report:
            rooms = with_progress(rooms, f"Scoring {data.dataset.layout}", len(data.eval_entries))
        scores = evaluate(self._model.detector, rooms, data.config.sampling.ray_border)
        if report:
            CONSOLE.print(score_table(scores))
        return scores

    def _with_pictures(self, rooms: Iterator[tuple[Views, Boxes]], folder: Path) -> Iterator[tuple[Views, Boxes]]:
        for entry, (views, truth) in zip(self.datamanager.eval_entries, rooms, strict=True):
            for name, image in self._pictures(views).items():
                write_image(folder / entry.id / f"{name}.png", (image * 255).round().byte().numpy())
            yield views, truth

    @torch.no_grad()
    def _pictures(self, views: Views) -> dict[str, Tensor]:
        """The boxes on frames and from above, and a held-out photo beside the field's colour and depth for it."""
        encoded = self._model.detector.encode(views)
        display = display_encoded(self._model.detector, encoded, views, truth=None)
        held_out, sources = hold_out(len(views))
        photo, camera = views.images[held_out[0]], views.cameras[held_out[:1]]
        scale = min(1.0, (affordable_rays(self._model.detector) / (camera.width * camera.height)) ** 0.5)
        size = round(camera.height * scale), round(camera.width * scale)
        rendering = self._model.detector.render(encoded[sources], image_rays(camera.resized(*reversed(size))))
        photo = torch.nn.functional.interpolate(photo[None] / 255, size, mode="area")[0].permute(1, 2, 0)
        depth = apply_depth_colormap(rendering.depth.view(*size, 1))
        return {
            "boxes": torch.from_numpy(display.contact_sheet()) / 255,
            "floor_plan": torch.from_numpy(display.plan()) / 255,
            "render": torch.cat([photo, rendering.color.view(*size, 3).clamp(0, 1), depth], dim=1),
        }
