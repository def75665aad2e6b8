"""What all our dataparsers share. Nerfstudio imports them while its data managers are half loaded: use none here."""

import logging
from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig, DataparserOutputs

from nerfdets_ns.dataparsers.outputs import OneScene
from nerfdets_ns.dataset import Dataset, Entry, SplitChoice
from nerfdets_ns.messages import DataError, require_settings

log = logging.getLogger(__name__)


@dataclass
class ScenesDataParserConfig(DataParserConfig):
    data: Path = Path()
    """A data set's root, or one scene's folder."""
    train_split: SplitChoice = "train"
    """The scenes to train on."""
    eval_split: SplitChoice = "val"
    """The scenes to score."""
    scene: str | None = None
    """The scene that the viewer opens on and ns-render shows: by default, the first that is scored. For Nerfstudio's
    own methods, the one scene that they learn: by default, the first."""
    max_frames: int = 300
    """For Nerfstudio's own methods: the most frames to use, evenly spread."""
    max_image_side: int = 1600
    """For Nerfstudio's own methods: larger images are shrunk to this."""


class ScenesDataParser[AnyEntry: Entry](DataParser):
    """Our data managers take the whole of `dataset`. Nerfstudio's outputs describe one of its scenes."""

    config: ScenesDataParserConfig
    dataset: Dataset[AnyEntry]

    def __init__(self, config: ScenesDataParserConfig) -> None:
        super().__init__(config)
        self._opened: dict[str | None, OneScene] = {}

    def training_entries(self) -> list[AnyEntry]:
        split = self.config.train_split
        remedy = "To train on other scenes, end the command with the dataparser's name and `--train-split all`."
        entries = [entry for entry in self.dataset.require(split, remedy) if entry.labelled]
        if not entries:
            raise DataError(f"{self.dataset.path}: no {split} scene has labels. `nerfdets check` says what is missing.")
        return entries

    def chosen_scene(self, default: AnyEntry, scene: str | None = None) -> AnyEntry:
        wanted = scene or self.config.scene or default.id
        for entry in self.dataset.entries:
            if entry.id == wanted:
                return entry
        raise DataError(f"{self.dataset.path} has no scene {wanted}. `nerfdets check` lists its scenes.")

    def _generate_dataparser_outputs(self, split: str = "train", **options: Any) -> DataparserOutputs:
        config, entries = self.config, self.dataset.entries
        require_settings(
            {"max-frames and max-image-side must be above 0": min(config.max_frames, config.max_image_side) > 0}
        )
        if (wanted := options.get("scene") or config.scene) not in self._opened:
            entry = self.chosen_scene(entries[0], wanted)
            if wanted is None and len(entries) > 1:
                log.warning("Using %s, the first of %d scenes. Choose another with --scene.", entry.id, len(entries))
            self._opened[wanted] = self._one_scene(entry)
            for problem in self._opened[wanted].problems:
                log.warning("%s: %s", entry.id, problem)
        return self._opened[wanted].outputs(split, config.max_image_side)

    @abstractmethod
    def _one_scene(self, entry: AnyEntry) -> OneScene: ...
