"""What both models share. Nerfstudio passes a camera and no scene, so a model holds the one on display."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import tyro
from jaxtyping import Float
from nerfstudio.data.scene_box import SceneBox
from nerfstudio.models.base_model import Model, ModelConfig
from torch import Tensor

from nerfdets_ns.dataparsers.cameras import from_ray_bundle
from nerfdets_ns.geometry.cameras import Rays


@dataclass
class HostedModelConfig(ModelConfig):
    pretrained: bool = True
    """Start the backbone from ImageNet weights, which are downloaded once."""
    enable_collider: tyro.conf.Suppress[bool] = False
    collider_params: tyro.conf.Suppress[Any] = None
    loss_coefficients: tyro.conf.Suppress[Any] = None
    prompt: tyro.conf.Suppress[str | None] = None


class HostedModel(Model):
    def __init__(self, config: HostedModelConfig, bounds: Float[Tensor, "2 3"]) -> None:
        super().__init__(config, SceneBox(bounds), num_train_data=1)
        self.renders = True

    def render(self, rays: Rays) -> tuple[Float[Tensor, "ray 3"], Float[Tensor, " ray"], Float[Tensor, " ray"]]:
        """Colour over black, z-depth and opacity, on the CPU."""
        raise NotImplementedError

    def get_outputs(self, ray_bundle: Any) -> dict[str, Any]:
        rays = from_ray_bundle(ray_bundle)
        empty = torch.zeros(len(rays), 3), torch.zeros(len(rays)), torch.zeros(len(rays))
        with _uninterrupted():
            color, depth, opacity = self.render(rays) if self.renders else empty
        distance = depth * rays.directions.norm(dim=-1).cpu()
        return {"rgb": color, "depth": distance[:, None], "accumulation": opacity[:, None]}

    def get_rgba_image(self, outputs: dict[str, Tensor], output_name: str = "rgb") -> Tensor:
        return torch.cat([outputs[output_name], outputs["accumulation"]], dim=-1)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Nerfstudio's viewer ends a render by raising from a trace function, at any line, so it must wait for the chunk.

    Otherwise it could end one within `torch.autocast`'s own code, and leave its thread in bfloat16 for good.
    """
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(tracer)
