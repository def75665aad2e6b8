"""Each test runs the same work on the CPU and on CUDA. None needs Nerfstudio, the network or any data."""

import pytest
import torch

from nerfdets_ns.ops import dinov2
from tests.cuda.common import random_dinov2_weights


@pytest.fixture(autouse=True)
def _exact_convolutions(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture(scope="module")
def random_dinov2():
    caches = [value for value in vars(dinov2).values() if hasattr(value, "cache_clear")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dinov2, "hub_weights", lambda repository: random_dinov2_weights())
        for cache in caches:
            cache.cache_clear()
        yield
    for cache in caches:
        cache.cache_clear()
