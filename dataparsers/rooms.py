"""The dataparsers of rooms. Nerfstudio imports this while its data managers are half loaded, so none is used here."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import torch
from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig, DataparserOutputs
from nerfstudio.data.scene_box import SceneBox
from nerfstudio.plugins.registry_dataparser import DataParserSpecification

from nerfdets_ns.data.cache import cache_key, default_cache_folder
from nerfdets_ns.data.frames import ImageSize, load_views, spread_evenly
from nerfdets_ns.dataparsers.cameras import to_nerfstudio
from nerfdets_ns.dataset import RoomDataset, RoomEntry, SplitChoice
from nerfdets_ns.formats.images import write_image
from nerfdets_ns.formats.layouts import Layout, open_scenes
from nerfdets_ns.messages import DataError

MAX_FRAMES = 300


@dataclass
class RoomsDataParserConfig(DataParserConfig):
    """Any layout of rooms, recognised from the folder."""

    _target: type = field(default_factory=lambda: RoomsDataParser)
    layout: ClassVar[Layout | None] = None
    data: Path = Path()
    """A data set's root, or one scene's folder."""
    train_split: SplitChoice = "train"
    """The scenes to train on."""
    eval_split: SplitChoice = "val"
    """The scenes to score."""
    scene: str | None = None
    """The scene that the viewer opens on and ns-render shows. By default, the first that is scored."""


@dataclass
class ScanNetDataParserConfig(RoomsDataParserConfig):
    """ScanNetV2: raw scans, SensReader exports, or MMDetection3D's folders."""

    layout: ClassVar[Layout | None] = "scannetv2"


@dataclass
class ARKitScenesDataParserConfig(RoomsDataParserConfig):
    """The 3DOD download of ARKitScenes."""

    layout: ClassVar[Layout | None] = "arkitscenes"


@dataclass
class CapturesDataParserConfig(RoomsDataParserConfig):
    """Folders with transforms.json and boxes.json, in metres with z up."""

    layout: ClassVar[Layout | None] = "captures"


class RoomsDataParser(DataParser):
    """Our data manager takes the whole of `dataset`. Nerfstudio's outputs describe one of its scenes."""

    config: RoomsDataParserConfig

    def __init__(self, config: RoomsDataParserConfig) -> None:
        super().__init__(config)
        self.dataset: RoomDataset = open_scenes(config.data, config.layout)

    def chosen_scene(self, default: RoomEntry, scene: str | None = None) -> RoomEntry:
        wanted = scene or self.config.scene or default.id
        for entry in self.dataset.entries:
            if entry.id == wanted:
                return entry
        raise DataError(f"{self.dataset.path} has no scene {wanted}. `nerfdets check` lists its scenes.")

    def _generate_dataparser_outputs(self, split: str = "train", **options: Any) -> DataparserOutputs:
        """Every tenth frame is for evaluation. Nerfstudio reads image files, so upright ones go to the cache."""
        entry = self.chosen_scene(self.dataset.entries[0], options.get("scene"))
        room = entry.open()
        frames = spread_evenly(len(room.cameras), MAX_FRAMES)
        held_out = frames[5::10] or frames[-1:]
        frames = ([frame for frame in frames if frame not in held_out] or frames) if split == "train" else held_out
        short_side, long_side = sorted((room.cameras.width, room.cameras.height))
        files = [default_cache_folder() / cache_key(entry) / f"{frame:06d}.jpg" for frame in frames]
        for frame, file in zip(frames, files, strict=True):
            if not file.exists():
                (image,) = load_views(room, [frame], ImageSize(long_side, short_side)).images
                write_image(file, image.permute(1, 2, 0).numpy())
        low, high = room.cameras.positions.aminmax(dim=0)
        return DataparserOutputs(
            image_filenames=files,
            cameras=to_nerfstudio(room.cameras[frames]),
            scene_box=SceneBox(torch.stack([low - 2, high + 2])),
            metadata={"scene": room.id, "classes": room.classes, "boxes": room.boxes},
            dataparser_transform=torch.cat([torch.eye(3), -torch.tensor(room.origin)[:, None]], dim=1),
        )


scannetv2, arkitscenes, captures = (
    DataParserSpecification(config(), config.__doc__)
    for config in (ScanNetDataParserConfig, ARKitScenesDataParserConfig, CapturesDataParserConfig)
)
