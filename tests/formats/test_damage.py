"""However a file is damaged, reading gives a sound result or a DataError."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nerfdets_ns.jobs.check import check
from nerfdets_ns.messages import DataError
from tests.formats import writers as w

SCRAPS = st.binary(max_size=4) | st.sampled_from([b"nan", b"-", b"e400", b"e99", b"\n", b'"', b"\0" * 8, b"\xff" * 8])
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=5,
)
quickly = settings(max_examples=25)


def assert_sound_or_refused(root):
    with suppress(DataError):
        json.dumps(check(root), allow_nan=False)


def with_one_value_replaced(content, data):
    if not (isinstance(content, dict | list) and content and data.draw(st.sampled_from([True] * 7 + [False]))):
        return data.draw(VALUES)
    key = data.draw(st.sampled_from(list(content) if isinstance(content, dict) else range(len(content))))
    changed = content.copy()
    changed[key] = with_one_value_replaced(content[key], data)
    return changed


@pytest.mark.parametrize(
    ("write", "pattern"),
    [
        *((w.write_raw, pattern) for pattern in ("*.sens", "*.ply", "*_00.txt", "*.tsv", "*_val.txt")),
        *((w.write_posed, pattern) for pattern in ("intrinsic.txt", "00000.txt", "*_bbox.npy")),
        *((w.write_video, pattern) for pattern in ("*.traj", "*.pincam")),
    ],
)
def test_damaged_bytes_never_crash(tmp_path, write, pattern):
    write(tmp_path)
    w.write_split_lists(tmp_path, val=["scene0000_00"])
    path = min(tmp_path.rglob(pattern))
    whole = path.read_bytes()

    @quickly
    @given(st.integers(0, min(len(whole), 500)), SCRAPS, st.booleans())
    def damage(start, scrap, cut):
        w.put(path, whole[:start] + scrap + (b"" if cut else whole[start + len(scrap) :]))
        assert_sound_or_refused(tmp_path)

    damage()


@pytest.mark.parametrize(
    ("write", "pattern"),
    [
        *((w.write_raw, pattern) for pattern in ("*.segs.json", "*.aggregation.json")),
        *((w.write_transforms, pattern) for pattern in ("transforms.json", "boxes.json")),
        (w.write_video, "*.json"),
    ],
)
def test_unexpected_json_never_crashes(tmp_path, write, pattern):
    path = next(write(tmp_path).glob(pattern))
    whole = json.loads(path.read_text())

    @quickly
    @given(st.data())
    def damage(data):
        w.put(path, json.dumps(with_one_value_replaced(whole, data)))
        assert_sound_or_refused(tmp_path)

    damage()


@pytest.mark.parametrize("schema", ["list", "stock", "nerfdet"])
def test_unexpected_infos_never_crash(tmp_path, schema):
    w.write_posed(tmp_path)

    @quickly
    @given(st.data())
    def damage(data):
        w.write_infos(tmp_path, with_one_value_replaced(w.infos(schema), data))
        assert_sound_or_refused(tmp_path)

    damage()
