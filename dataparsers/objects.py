"""The dataparser of objects."""

from dataclasses import dataclass, field
from functools import partial

import torch
from nerfstudio.plugins.registry_dataparser import DataParserSpecification

from nerfdets_ns.data.cache import cache_key, default_cache_folder
from nerfdets_ns.data.frames import spread_evenly
from nerfdets_ns.data.objects import load_shots
from nerfdets_ns.dataparsers.outputs import OneScene, Photos, split_frames
from nerfdets_ns.dataparsers.scenes import ScenesDataParser, ScenesDataParserConfig
from nerfdets_ns.dataset import ObjectEntry
from nerfdets_ns.formats.layouts import open_objects
from nerfdets_ns.scene import Shots


@dataclass
class ObjectsDataParserConfig(ScenesDataParserConfig):
    """Any layout of objects, recognised from the folder."""

    _target: type = field(default_factory=lambda: ObjectsDataParser)


@dataclass
class OmniObject3DDataParserConfig(ObjectsDataParserConfig):
    """OmniObject3D: the rendered releases and the challenge's sets."""


class ObjectsDataParser(ScenesDataParser[ObjectEntry]):
    def __init__(self, config: ObjectsDataParserConfig) -> None:
        super().__init__(config)
        self.dataset = open_objects(config.data)

    def _one_scene(self, entry: ObjectEntry) -> OneScene:
        obj, folder = entry.open(), default_cache_folder() / cache_key((entry.folder,))

        def photos(shots: Shots, name: str, frames: list[int] | None = None) -> Photos:
            frames = frames or spread_evenly(len(shots.names), self.config.max_frames)
            return Photos(frames, obj.cameras(shots)[frames], partial(load_shots, obj, shots), folder / name, ".png")

        if obj.test_shots is not None and obj.test_shots.frames is not None:
            train, held_out = photos(obj.shots, "shots"), photos(obj.test_shots, "test_shots")
        else:
            splits = split_frames(len(obj.shots.names), self.config.max_frames)
            train, held_out = (photos(obj.shots, "shots", frames) for frames in splits)
        seeds = [train.depth_points] if obj.shots.frames is not None and obj.shots.frames.has_depth else []
        return OneScene(obj.id, train, held_out, obj.data_from_object, torch.zeros(3), seeds, obj.problems)


omniobject3d = DataParserSpecification(OmniObject3DDataParserConfig(), OmniObject3DDataParserConfig.__doc__)
