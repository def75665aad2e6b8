"""What all our dataparsers share. Nerfstudio imports them while its data managers are half loaded: use none here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic

from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig

from nerfdets_ns.dataset import AnyEntry, Dataset, SplitChoice
from nerfdets_ns.messages import DataError


@dataclass
class ScenesDataParserConfig(DataParserConfig):
    data: Path = Path()
    """A data set's root, or one scene's folder."""
    train_split: SplitChoice = "train"
    """The scenes to train on."""
    eval_split: SplitChoice = "val"
    """The scenes to score."""
    scene: str | None = None
    """The scene that the viewer opens on and ns-render shows. By default, the first that is scored."""


class ScenesDataParser(DataParser, Generic[AnyEntry]):
    """Our data managers take the whole of `dataset`. Nerfstudio's outputs describe one of its scenes."""

    config: ScenesDataParserConfig
    dataset: Dataset[AnyEntry]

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


def frames_of_split(frames: list[int], split: str) -> list[int]:
    """For methods that learn one scene: every tenth frame is for evaluation."""
    held_out = frames[5::10] or frames[-1:]
    return ([frame for frame in frames if frame not in held_out] or frames) if split == "train" else held_out
