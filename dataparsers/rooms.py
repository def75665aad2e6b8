"""The dataparsers of rooms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from jaxtyping import UInt8
from nerfstudio.plugins.registry_dataparser import DataParserSpecification

from nerfdets_ns.data.cache import cache_key, default_cache_folder
from nerfdets_ns.data.frames import ImageSize, load_views
from nerfdets_ns.dataparsers.outputs import OneScene, Photos, Points, split_frames
from nerfdets_ns.dataparsers.scenes import ScenesDataParser, ScenesDataParserConfig
from nerfdets_ns.dataset import RoomDataset, RoomEntry
from nerfdets_ns.formats.capture_frames import CaptureFrames
from nerfdets_ns.formats.layouts import Layout, open_scenes
from nerfdets_ns.scene import Room, Views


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
    """Folders with transforms.json and, to train a detector, boxes.json."""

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

        splits, mask = split_frames(len(room.cameras), self.config.max_frames), _upright_mask(room)
        train, held_out = (Photos(frames, room.cameras[frames], load, folder, ".jpg", mask) for frames in splits)
        low, high = room.cameras.positions.aminmax(dim=0)
        seeds: list[Callable[[], Points | None]] = [train.depth_points] if room.frames.has_depth else []
        seeds.append(lambda: None if room.points is None else train.colored(room.points))
        min_reach = 1.0 if room.scale_is_known else 0.0
        return OneScene(
            room.id, train, held_out, room.data_from_room, (low + high) / 2, seeds, room.problems, min_reach
        )


def _upright_mask(room: Room) -> Callable[[int], UInt8[np.ndarray, "height width"]] | None:
    frames = room.frames
    if not isinstance(frames, CaptureFrames) or not frames.has_gaps:
        return None
    return lambda index: np.rot90(frames.mask(index), -room.quarter_turns)


scannetv2, arkitscenes, captures = (
    DataParserSpecification(config(), config.__doc__)
    for config in (ScanNetDataParserConfig, ARKitScenesDataParserConfig, CapturesDataParserConfig)
)
