"""The detector as a Nerfstudio model, which renders the room on display."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import tyro
from jaxtyping import Float
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.data.scene_box import SceneBox
from nerfstudio.models.base_model import Model, ModelConfig
from torch import Tensor

from nerfdets_ns.dataparsers.cameras import from_ray_bundle
from nerfdets_ns.detection.config import DetectorConfig
from nerfdets_ns.detection.detector import Detector
from nerfdets_ns.detection.encoded import Encoded
from nerfdets_ns.scene import Views

BACKGROUND = (0.1, 0.1, 0.12)


@dataclass
class DetectionModelConfig(ModelConfig):
    """The detector."""

    _target: type = field(default_factory=lambda: DetectionModel)
    detector: DetectorConfig = field(default_factory=DetectorConfig)
    pretrained: bool = True
    """Start the backbone from ImageNet weights, which are downloaded once."""
    classes: tyro.conf.Suppress[tuple[str, ...]] = ()
    """Taken from the data when a run starts, like `oriented`."""
    oriented: tyro.conf.Suppress[bool] = False
    enable_collider: tyro.conf.Suppress[bool] = False
    collider_params: tyro.conf.Suppress[Any] = None
    loss_coefficients: tyro.conf.Suppress[Any] = None
    prompt: tyro.conf.Suppress[str | None] = None


class DetectionModel(Model):
    """Nerfstudio passes a camera and no scene, so this holds the encoding of the one on display."""

    def __init__(self, config: DetectionModelConfig, load_shown: Callable[[], Views]) -> None:
        detector = Detector(config.detector, config.classes, config.oriented)
        super().__init__(config, SceneBox(detector.grid.bounds), num_train_data=1)
        self.detector, self.load_shown = detector, load_shown
        self.encoded: Encoded | None = None
        self.cutaway: Float[Tensor, "2 3"] | None = None
        """The block of the room that a camera outside it sees."""
        self.renders = True

    def get_outputs(self, ray_bundle: Any) -> dict[str, Any]:
        assert isinstance(ray_bundle, RayBundle)
        rays = from_ray_bundle(ray_bundle)
        color, opacity = torch.zeros(len(rays), 3), torch.zeros(len(rays))
        depth = torch.full_like(opacity, self.detector.config.field.far)
        if self.renders:
            if self.encoded is None:
                self.encoded = self.detector.encode(self.load_shown())
            eye, block = rays.origins[0].cpu(), self.cutaway
            outside = block is not None and bool(((eye < block[0]) | (eye > block[1])).any())
            color, depth, opacity, _ = self.detector.render(self.encoded, rays, block if outside else None)
        return {
            "rgb": color + (1 - opacity[:, None]) * torch.tensor(BACKGROUND),
            "depth": depth[:, None] * rays.directions.norm(dim=-1, keepdim=True).cpu(),
            "accumulation": opacity[:, None],
        }

    def get_rgba_image(self, outputs: dict[str, Tensor], output_name: str = "rgb") -> Tensor:
        return torch.cat([outputs[output_name], outputs["accumulation"]], dim=-1)
