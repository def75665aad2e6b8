"""The dataparsers of rooms."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.data.scene_box import SceneBox
from nerfstudio.plugins.registry_dataparser import DataParserSpecification

from nerfdets_ns.data.cache import cache_key, default_cache_folder
from nerfdets_ns.data.frames import ImageSize, load_views, spread_evenly
from nerfdets_ns.dataparsers.cameras import to_nerfstudio
from nerfdets_ns.dataparsers.scenes import ScenesDataParser, ScenesDataParserConfig, frames_of_split
from nerfdets_ns.dataset import RoomDataset, RoomEntry
from nerfdets_ns.formats.images import write_image
from nerfdets_ns.formats.layouts import Layout, open_scenes

MAX_FRAMES = 300


@dataclass
class RoomsDataParserConfig(ScenesDataParserConfig):
    """Any layout of rooms, recognised from the folder."""

    _target: type = field(default_factory=lambda: RoomsDataParser)
    layout: ClassVar[Layout | None] = None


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


class RoomsDataParser(ScenesDataParser[RoomEntry]):
    dataset: RoomDataset

    def __init__(self, config: RoomsDataParserConfig) -> None:
        super().__init__(config)
        self.dataset = open_scenes(config.data, config.layout)

    def _generate_dataparser_outputs(self, split: str = "train", **options: Any) -> DataparserOutputs:
        """Nerfstudio reads image files, so upright ones go to the cache."""
        entry = self.chosen_scene(self.dataset.entries[0], options.get("scene"))
        room = entry.open()
        frames = frames_of_split(spread_evenly(len(room.cameras), MAX_FRAMES), split)
        short_side, long_side = sorted((room.cameras.width, room.cameras.height))
        folder = default_cache_folder() / cache_key(entry.sources)
        files = [folder / f"{frame:06d}.jpg" for frame in frames]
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
            dataparser_transform=room.data_from_room.inverse()[:3].float(),
        )


scannetv2, arkitscenes, captures = (
    DataParserSpecification(config(), config.__doc__)
    for config in (ScanNetDataParserConfig, ARKitScenesDataParserConfig, CapturesDataParserConfig)
)
