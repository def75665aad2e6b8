import pytest
import torch

from nerfdets_ns.jobs.common import prepared
from tests.samples import small_detector


@pytest.mark.parametrize("is_fast", [False, True])
def test_auto_follows_the_processor_and_the_others_overrule_it(is_fast, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: is_fast)
    detector = small_detector()
    chosen = [prepared(detector, "cpu", precision).use_bfloat16 for precision in ("bfloat16", "auto", "float32")]
    assert chosen == [True, is_fast, False]
