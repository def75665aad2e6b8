"""The choice between float32 and bfloat16."""

from typing import Literal, Protocol

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

Precision = Literal["auto", "float32", "bfloat16"]


class Network(Protocol):
    use_bfloat16: bool

    @property
    def device(self) -> torch.device: ...


def set_precision(network: Network, precision: Precision) -> None:
    """For a network that is on its device. `float32` also stops a GPU from convolving in TF32, in this process."""
    network.use_bfloat16 = precision == "bfloat16" or (precision == "auto" and is_fast_at_bfloat16(network.device))
    if network.device.type == "cuda":
        torch.backends.cudnn.allow_tf32 = precision != "float32"


def is_fast_at_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # Processors with AMX have these instructions too.
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def with_usual_length(rows: Float[Tensor, "row channel"]) -> Float[Tensor, "more channel"]:
    """Adds zeros, up to one of four lengths an octave. A CPU compiles a bfloat16 product anew for each length."""
    step = max(64, 2 ** len(rows).bit_length() // 8)
    return F.pad(rows, (0, 0, 0, -len(rows) % step))
