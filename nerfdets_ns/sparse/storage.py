"""A sparse-view network to and from a file, released pixelNeRF checkpoints included."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from jaxtyping import Int
from torch import Tensor

from nerfdets_ns.formats.weights import (
    WEIGHTS_FOLDER,
    StoredWeights,
    built_from,
    find_weights,
    read_weights,
    write_weights,
)
from nerfdets_ns.messages import DataError
from nerfdets_ns.sparse.config import RELEASED, SparseConfig
from nerfdets_ns.sparse.fast.config import LightFieldConfig
from nerfdets_ns.sparse.fast.network import LightField
from nerfdets_ns.sparse.network import PixelNeRF

TASK = "sparse view"
SHIPPED_WEIGHTS = WEIGHTS_FOLDER / "sparse-pixelnerf-fast.safetensors"
AnyNetwork = PixelNeRF | LightField


@dataclass(frozen=True)
class Description:
    architecture: SparseConfig


@dataclass(frozen=True)
class FastDescription(Description):
    architecture: LightFieldConfig


def build_network(config: SparseConfig | LightFieldConfig) -> AnyNetwork:
    return LightField(config) if isinstance(config, LightFieldConfig) else PixelNeRF(config)


def save_network(network: AnyNetwork, path: Path, dtype: torch.dtype | None = None) -> None:
    """`dtype` is for the stored copy alone."""
    design = "fast" if isinstance(network, LightField) else "pixelnerf"
    tensors = {name: tensor.to(dtype) for name, tensor in network.state_dict().items()}
    write_weights(path, tensors, {"task": TASK, "design": design, "architecture": asdict(network.config)})


def load_network(weights: Path | str | None = None) -> AnyNetwork:
    """From a run's folder or `config.yml`, an exported file, a released pixelNeRF checkpoint or the package."""
    return network_from(read_weights(find_weights(Path(weights or SHIPPED_WEIGHTS))))


def load_shipped(network: LightField) -> None:
    shipped, own = read_weights(SHIPPED_WEIGHTS).tensors, network.state_dict()
    if {name: tensor.shape for name, tensor in shipped.items()} != {name: tensor.shape for name, tensor in own.items()}:
        raise DataError(
            "The shipped weights do not fit a network of these sizes. Add --pipeline.model.pretrained False."
        )
    network.load_state_dict(shipped)


def network_from(stored: StoredWeights) -> AnyNetwork:
    """In eval mode."""
    description = stored.described(TASK, FastDescription if stored.design == "fast" else Description)
    if description is None:
        return built_from(lambda: PixelNeRF(RELEASED), convert_released(stored.tensors), stored.path)
    return built_from(lambda: build_network(description.architecture), stored.tensors, stored.path)


def convert_released(released: dict[str, Tensor]) -> dict[str, Tensor]:
    """The weights under our names, less the ResNet's unused last stage and the encoding's constants."""
    weights = {"open_octaves": torch.tensor(float(RELEASED.octaves))}
    for name, tensor in released.items():
        if not name.startswith(("encoder.model.layer4.", "code.")):
            reordered = name.endswith("lin_in.weight") and tensor.shape[1:] == (len(code_order()),)
            ours = re.sub(r"^encoder\.model\.", "backbone.", name).removeprefix("mlp_")
            weights[ours] = tensor[:, code_order()] if reordered else tensor
    return weights


def code_order() -> Int[Tensor, " code"]:
    """Where the released code has each of our inputs. It alternates sines and cosines, and we list all sines first."""
    waves = 3 + torch.arange(6 * RELEASED.octaves).view(-1, 2, 3).transpose(0, 1).flatten()
    return torch.cat([torch.arange(3), waves, len(waves) + 3 + torch.arange(3)])
