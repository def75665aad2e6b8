"""The dataparser of objects."""

from dataclasses import dataclass, field
from typing import Any

from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.plugins.registry_dataparser import DataParserSpecification

from nerfdets_ns.data.cache import cache_key, default_cache_folder
from nerfdets_ns.data.objects import load_shots
from nerfdets_ns.dataparsers.cameras import to_nerfstudio
from nerfdets_ns.dataparsers.scenes import ScenesDataParser, ScenesDataParserConfig, frames_of_split
from nerfdets_ns.dataset import ObjectEntry
from nerfdets_ns.formats.images import write_image
from nerfdets_ns.formats.layouts import open_objects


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

    def _generate_dataparser_outputs(self, split: str = "train", **options: Any) -> DataparserOutputs:
        """The images, composited on black, go to the cache."""
        entry = self.chosen_scene(self.dataset.entries[0], options.get("scene"))
        obj = entry.open()
        cameras, folder = obj.cameras(obj.shots), default_cache_folder() / cache_key((entry.folder,))
        frames = frames_of_split(list(range(len(cameras))), split)
        files = [folder / f"{frame:06d}.png" for frame in frames]
        for frame, file in zip(frames, files, strict=True):
            if not file.exists():
                (image,) = load_shots(obj, obj.shots, [frame], max(cameras.width, cameras.height), depth=False).images
                write_image(file, image.permute(1, 2, 0).numpy())
        return DataparserOutputs(
            files, to_nerfstudio(cameras[frames]), metadata={"scene": obj.id}, dataparser_scale=obj.scale
        )


omniobject3d = DataParserSpecification(OmniObject3DDataParserConfig(), OmniObject3DDataParserConfig.__doc__)
