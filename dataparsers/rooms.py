"""The dataparsers of rooms."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from nerfstudio.plugins.registry_dataparser import DataParserSpecification

from nerfdets_ns.data.cache import cache_key, default_cache_folder
from nerfdets_ns.data.frames import ImageSize, load_views
from nerfdets_ns.dataparsers.outputs import OneScene, Photos, split_frames
from nerfdets_ns.dataparsers.scenes import ScenesDataParser, ScenesDataParserConfig
from nerfdets_ns.dataset import RoomDataset, RoomEntry
from nerfdets_ns.formats.layouts import Layout, open_scenes
from nerfdets_ns.scene import Views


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

    def _one_scene(self, entry: RoomEntry) -> OneScene:
        room = entry.open()
        folder = default_cache_folder() / cache_key(entry.sources) / f"turned_{room.quarter_turns}"

        def load(frames: Sequence[int], max_side: int) -> Views:
            side = min(max_side, max(room.cameras.width, room.cameras.height))
            return load_views(room, frames, ImageSize(side, side))

        splits = split_frames(len(room.cameras), self.config.max_frames)
        train, held_out = (Photos(frames, room.cameras[frames], load, folder, ".jpg") for frames in splits)
        low, high = room.cameras.positions.aminmax(dim=0)
        seeds = [train.depth_points] if room.frames.has_depth else []
        return OneScene(room.id, train, held_out, room.data_from_room, (low + high) / 2, seeds, room.problems)


scannetv2, arkitscenes, captures = (
    DataParserSpecification(config(), config.__doc__)
    for config in (ScanNetDataParserConfig, ARKitScenesDataParserConfig, CapturesDataParserConfig)
)
