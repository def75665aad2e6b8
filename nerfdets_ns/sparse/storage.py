"""A sparse-view network to and from a file, released pixelNeRF checkpoints included."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from jaxtyping import Int
from torch import Tensor

from nerfdets_ns.formats.weights import StoredWeights, built_from, find_weights, read_weights, write_weights
from nerfdets_ns.sparse.config import RELEASED, SparseConfig
from nerfdets_ns.sparse.network import PixelNeRF

TASK = "sparse view"


@dataclass(frozen=True)
class Description:
    architecture: SparseConfig


def save_network(network: PixelNeRF, path: Path) -> None:
    write_weights(path, network.state_dict(), {"task": TASK, **asdict(Description(network.config))})


def load_network(weights: Path) -> PixelNeRF:
    """From a run's folder or `config.yml`, an exported file, or a released pixelNeRF checkpoint. In eval mode."""
    return network_from(read_weights(find_weights(weights)))


def network_from(stored: StoredWeights) -> PixelNeRF:
    description = stored.described(TASK, Description)
    if description is None:
        return built_from(lambda: PixelNeRF(RELEASED), convert_released(stored.tensors), stored.path)
    return built_from(lambda: PixelNeRF(description.architecture), stored.tensors, stored.path)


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
