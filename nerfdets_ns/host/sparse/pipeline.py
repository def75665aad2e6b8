"""The sparse-view pipeline: what Nerfstudio's trainer, `ns-eval` and viewer call."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from nerfstudio.utils.rich_utils import CONSOLE
from torch import Tensor

from nerfdets_ns.data.frames import spread_evenly
from nerfdets_ns.data.object_batches import ObjectBatch, ObjectBatches
from nerfdets_ns.data.objects import true_surface
from nerfdets_ns.data.workers import in_workers
from nerfdets_ns.dataparsers.objects import ObjectsDataParser
from nerfdets_ns.dataset import ObjectEntry
from nerfdets_ns.host.pipeline import HostedPipeline, HostedPipelineConfig, write_pictures
from nerfdets_ns.host.sparse.datamanager import ObjectsDataManager, ObjectsDataManagerConfig, in_categories
from nerfdets_ns.host.sparse.model import SparseModel, SparseModelConfig
from nerfdets_ns.host.sparse.panel import SparsePanel
from nerfdets_ns.jobs.common import with_progress
from nerfdets_ns.messages import DataError, explained_errors
from nerfdets_ns.metrics.images import SCORED_SIDE
from nerfdets_ns.metrics.surfaces import pool_objects
from nerfdets_ns.ops.team import Team
from nerfdets_ns.sparse.config import WINNER, FineTuning
from nerfdets_ns.sparse.fast.network import LightField
from nerfdets_ns.sparse.pretune import CategoryBatches, pretune
from nerfdets_ns.sparse.reconstruction import reconstruct_object
from nerfdets_ns.sparse.storage import AnyNetwork, load_shipped, save_network
from nerfdets_ns.viz.tables import object_table

QUICKLY_SCORED_OBJECTS = 8


@dataclass
class SparsePipelineConfig(HostedPipelineConfig):
    """A few views of an object in, new views and a mesh out."""

    _target: type = field(default_factory=lambda: SparsePipeline)
    datamanager: ObjectsDataManagerConfig = field(default_factory=ObjectsDataManagerConfig)
    model: SparseModelConfig = field(default_factory=SparseModelConfig)
    pretune_epochs: int = WINNER.pretune_epochs
    """First teach the encoder the categories of all training objects, for this many views of each. 0 skips it."""
    fine_tuning: FineTuning = field(default_factory=FineTuning)
    """What ns-eval and `ns-render camera-path` do to each object first."""
    scored_views: tuple[int, ...] = (1, 2, 3)
    """The numbers of input views that each object is scored with."""

    def settle(self, dataparser: ObjectsDataParser) -> int:
        in_categories(dataparser, self.datamanager.sampling.categories)
        objects, processes = self.datamanager.sampling.objects_per_step, Team.launched().size
        if objects % processes:
            raise DataError(
                f"{processes} processes cannot share {objects} objects a step evenly. "
                f"Set --pipeline.datamanager.sampling.objects-per-step to a multiple of {processes}."
            )
        return WINNER.steps


class SparsePipeline(HostedPipeline):
    config: SparsePipelineConfig
    datamanager: ObjectsDataManager
    _model: SparseModel
    main_score = "psnr"

    @explained_errors()
    def __init__(
        self, config: SparsePipelineConfig, device: torch.device | str, test_mode: str = "val", **_: Any
    ) -> None:
        super().__init__(config, test_mode)
        self.wants_depth = config.model.network.depth_weight > 0
        data = self.datamanager = ObjectsDataManager(config.datamanager, config.model.network.image_side)
        # Fine-tuning takes minutes, and the viewer must answer at once. It has a button instead.
        tuning = config.fine_tuning if test_mode == "inference" else FineTuning()
        model = SparseModel(config.model, lambda network: reconstruct_object(network, data.shown.open(), None, tuning))
        self._model = model.to(device)
        self.panel = SparsePanel(model, data, config.fine_tuning)

    def get_network(self) -> AnyNetwork:
        return self._model.network

    def start_afresh(self, seed: int) -> None:
        network, data, pretrained = self._model.network, self.datamanager, self.config.model.pretrained
        if isinstance(network, LightField):
            return load_shipped(network) if pretrained else None
        if pretrained:
            network.backbone.load_imagenet_weights()
        batches = CategoryBatches(data.dataparser.training_entries(), data.image_side, self.config.pretune_epochs, seed)
        if steps := len(batches):
            loaded = in_workers(batches.__getitem__, range(steps), data.workers)
            losses = pretune(network, loaded, steps, len(batches.categories), pretrained=pretrained)
            list(with_progress(losses, f"Tuning the encoder on {len(batches.categories)} categories", steps))

    def training_batches(self, seed: int, steps: range) -> Iterator[list[ObjectBatch]]:
        return self.datamanager.training_batches(seed, steps)

    def eval_example(self) -> ObjectBatch:
        data = self.datamanager
        (batch,) = ObjectBatches(data.eval_entries, data.sampling, data.image_side, steps=1, seed=0)[0]
        return replace(batch, progress=None)

    def shown_pictures(self) -> dict[str, Tensor]:
        network = self._model.network
        shown = reconstruct_object(network, self.datamanager.shown.open(), None, FineTuning())
        return {"render": _comparison(*shown.against_targets(network.affordable_side))}

    def score(self, picture_folder: Path | None = None, *, final: bool) -> dict[str, float]:
        """During training: only the images, of a few objects, small, and without fine-tuning."""
        network, entries, team = self._model.network, self.datamanager.eval_entries, self.datamanager.team
        tuning, side = self.config.fine_tuning, SCORED_SIDE
        if not final:
            entries = [entries[index] for index in spread_evenly(len(entries), QUICKLY_SCORED_OBJECTS)]
            tuning, side = FineTuning(), min(network.affordable_side, network.config.image_side)

        def rows_of(entry: ObjectEntry) -> Iterator[tuple[int, dict[str, float]]]:
            obj = entry.open()
            surface = true_surface(obj) if final else None
            for views in sorted({min(views, len(obj.shots.names)) for views in self.config.scored_views}):
                reconstruction = reconstruct_object(network, obj, views, tuning)
                images = reconstruction.against_targets(side)
                yield views, reconstruction.score(*images, surface)
                if picture_folder:
                    write_pictures(picture_folder / obj.id, {f"{views}view": _comparison(*images)})

        own = team.share(entries)
        own = with_progress(own, "Scoring objects", len(own)) if final else own
        objects = team.joined(lambda: [list(rows_of(entry)) for entry in own])
        scores = pool_objects([row for rows in objects for row in rows])
        if final:
            CONSOLE.print(object_table(scores))
        return scores

    def save_weights(self, path: Path) -> None:
        save_network(self._model.network, path)


def _comparison(rendered: Tensor, truth: Tensor) -> Tensor:
    """The renders in a row, above the photos."""
    rows = [torch.cat(list(images), dim=2) for images in (rendered, truth)]
    return torch.cat(rows, dim=1).permute(1, 2, 0) / 255
