"""The switch for the fused CUDA kernels: Triton's lifting, and cuDNN's convolution with its ReLU."""

import os

from torch import Tensor

VARIABLE = "NERFDETS_FUSED"


def takes_fused_kernels(x: Tensor) -> bool:
    """They are off by default, since they have not yet passed their tests on a real GPU."""
    return x.is_cuda and os.environ.get(VARIABLE) == "1"
