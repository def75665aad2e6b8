"""Small stacks of linear layers, in torch or through tinycudann's fused kernels. The weights are the same."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Literal

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from nerfdets_ns.messages import DataError

Implementation = Literal["torch", "tcnn"]
FUSED_WIDTHS = (16, 32, 64, 128)
ALIGNMENT = 16


def run_mlp(
    layers: Sequence[nn.Linear], x: Float[Tensor, "*batch input"], implementation: Implementation = "torch"
) -> Float[Tensor, "*batch output"]:
    """A ReLU follows each layer but the last. tinycudann computes in float16, on CUDA only."""
    *hidden, last = layers
    if implementation == "tcnn" and hidden and x.numel():
        return _through_tcnn(hidden, last, x.reshape(-1, x.shape[-1])).view(*x.shape[:-1], -1)
    for layer in hidden:
        x = layer(x).relu_()
    return last(x)


def _through_tcnn(hidden: Sequence[nn.Linear], last: nn.Linear, x: Float[Tensor, "row input"]) -> Tensor:
    """tinycudann has no biases. An input of 1 brings them in, and the last unit of each layer hands that 1 on."""
    needed = max(layer.out_features + (layer is not hidden[-1]) for layer in hidden)
    width = next((width for width in FUSED_WIDTHS if width >= needed), _aligned(needed))
    inputs, outputs = _aligned(x.shape[1] + 1), _aligned(last.out_features)
    matrices = []
    for layer in hidden:
        matrix = _padded(layer.weight, width, width if matrices else inputs)
        matrix[: layer.out_features, -1] = layer.bias
        if layer is not hidden[-1]:
            matrix[-1, -1] = 1
        matrices.append(matrix)
    parameters = torch.cat([matrix.flatten() for matrix in (*matrices, _padded(last.weight, outputs, width))])
    network, x = _network(inputs, outputs, width, len(hidden)), F.pad(x, (0, inputs - x.shape[1]), value=1.0)
    result = torch.func.functional_call(network, {"params": parameters}, (x,))
    return result[:, : last.out_features] + last.bias


@cache
def _network(inputs: int, outputs: int, width: int, hidden_layers: int) -> nn.Module:
    """Its own parameters are never used."""
    try:
        tinycudann = import_module("tinycudann")
    except (ImportError, OSError) as error:
        raise DataError(
            f"The implementation `tcnn` needs an NVIDIA GPU and tinycudann, which did not load ({error}). "
            "Install it from NVlabs/tiny-cuda-nn, or choose `torch`: the weights are the same."
        ) from error
    settings = {
        "otype": "FullyFusedMLP" if width in FUSED_WIDTHS else "CutlassMLP",
        "activation": "ReLU",
        "output_activation": "None",
        "n_neurons": width,
        "n_hidden_layers": hidden_layers,
    }
    return tinycudann.Network(inputs, outputs, settings)


def _padded(weight: Tensor, rows: int, columns: int) -> Tensor:
    """Always a copy."""
    padded = weight.new_zeros(rows, columns)
    padded[: weight.shape[0], : weight.shape[1]] = weight
    return padded


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT
