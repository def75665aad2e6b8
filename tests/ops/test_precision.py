import pytest
import torch

from nerfdets_ns.jobs.common import prepared
from nerfdets_ns.ops.precision import with_usual_length
from tests.samples import small_detector


@pytest.mark.parametrize("is_fast", [False, True])
def test_auto_follows_the_processor_and_the_others_overrule_it(is_fast, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: is_fast)
    detector = small_detector()
    chosen = [prepared(detector, "cpu", precision).use_bfloat16 for precision in ("bfloat16", "auto", "float32")]
    assert chosen == [True, is_fast, False]


def test_rows_keep_their_values_and_take_few_lengths():
    lengths = set()
    for count in range(1, 2**13, 7):
        rows = torch.ones(count, 3)
        padded = with_usual_length(rows)
        assert padded[:count].equal(rows) and len(padded) <= max(count + 63, 1.25 * count)
        lengths.add(len(padded))
    assert len(lengths) == 24
