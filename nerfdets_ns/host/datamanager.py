"""What both data managers share: many scenes for training and scoring, and one on display."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tyro
from nerfstudio.data.datamanagers.base_datamanager import DataManager, DataManagerConfig
from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.data.datasets.base_dataset import InputDataset

from nerfdets_ns.data.workers import default_workers
from nerfdets_ns.dataparsers.cameras import to_nerfstudio
from nerfdets_ns.dataparsers.scenes import ScenesDataParser, ScenesDataParserConfig
from nerfdets_ns.dataset import Entry
from nerfdets_ns.formats.reading import such_as
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.messages import DataError
from nerfdets_ns.ops.team import Team
from nerfdets_ns.scene import Views

log = logging.getLogger(__name__)


def dataparser_choice(configs: dict[str, Any]) -> Any:
    """The type of a field that offers these dataparsers by name, and none of Nerfstudio's own."""
    return tyro.conf.OmitSubcommandPrefixes[tyro.extras.subcommand_type_from_defaults(configs, prefix_names=False)]


@dataclass
class ScenesDataManagerConfig(DataManagerConfig):
    dataparser: ScenesDataParserConfig = field(default_factory=ScenesDataParserConfig)
    workers: int | None = None
    """Processes that load frames. By default half of the cores, and at most 8."""
    masks_on_gpu: tyro.conf.Suppress[bool] = False
    images_on_gpu: tyro.conf.Suppress[bool] = False

    def open(self) -> Any:
        """`--data` lands here if it comes before the dataparser's name, and there if it comes after."""
        return replace(self.dataparser, data=self.data or self.dataparser.data).setup()


class ShownViews(InputDataset):
    """A scene's views, as Nerfstudio's viewer and `ns-render` read them."""

    def __init__(self, scene_id: str, cameras: Cameras, load: Callable[[list[int]], Views]) -> None:
        names = [Path(scene_id) / f"{index:06d}.png" for index in range(len(cameras))]
        super().__init__(DataparserOutputs(names, to_nerfstudio(cameras)))
        self.load = load

    def get_numpy_image(self, image_idx: int) -> Any:
        return self.load([image_idx]).images[0].permute(1, 2, 0).numpy()


class ScenesDataManager[AnyEntry: Entry](DataManager):
    """Nerfstudio's `train_dataset` and `eval_dataset` are the scene on display, which is all that its tools read."""

    def __init__(self, config: ScenesDataManagerConfig, open_views: Callable[[AnyEntry], ShownViews]) -> None:
        super().__init__()
        self.dataparser: ScenesDataParser[AnyEntry] = config.open()
        self.dataset, self.team = self.dataparser.dataset, Team.launched()
        self.workers = default_workers() if config.workers is None else config.workers
        self.eval_entries = self._scenes_to_score()
        for entry in (self.dataparser.chosen_scene(self.eval_entries[0]), *self.dataset.entries):
            try:
                self.train_dataset = self.eval_dataset = open_views(entry)
            except DataError as error:
                log.warning("%s", error)
            else:
                self.shown: AnyEntry = entry
                return
        raise DataError(f"{self.dataset.path}: no scene can be read. `nerfdets check` says what is wrong with each.")

    def entries_to_show(self) -> dict[str, AnyEntry]:
        """By id. Scenes that training has not seen come first."""
        return {entry.id: entry for entry in (self.shown, *self.eval_entries, *self.dataset.entries)}

    def announce_training(self, scenes: int) -> None:
        for problem in self.dataset.problems if self.team.is_first else ():
            log.warning("%s", problem)
        own = "" if self.dataset.default_split == "val" else " The data has no val split of its own."
        log.info(
            "Training on %d %s scenes, and scoring %d.%s", scenes, self.dataset.layout, len(self.eval_entries), own
        )

    def get_datapath(self) -> Path:
        return self.dataset.path

    def _scenes_to_score(self) -> list[AnyEntry]:
        split = self.dataparser.config.eval_split
        entries = self.dataset.select(split)
        if unlabelled := [entry.id for entry in entries if not entry.labelled]:
            log.warning(
                "%d %s scenes have no labels and are not scored: %s.", len(unlabelled), split, such_as(unlabelled)
            )
        if labelled := [entry for entry in entries if entry.labelled]:
            return labelled
        log.warning("No labelled scene is in the split %s, so scores are of the training scenes.", split)
        return self.dataparser.training_entries()
