"""The choice between float32 and bfloat16."""

from typing import Literal, Protocol

import torch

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
