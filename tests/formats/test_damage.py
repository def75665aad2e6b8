"""However a file is damaged, reading gives a sound result or a DataError."""

import json
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nerfdets_ns.formats.boxes import read_boxes
from nerfdets_ns.formats.frames import is_rigid
from nerfdets_ns.formats.images import decode_color, read_photo
from nerfdets_ns.formats.sens import read_sens
from nerfdets_ns.formats.weights import read_weights, write_weights
from nerfdets_ns.jobs.check import check
from nerfdets_ns.jobs.export import export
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


@pytest.mark.parametrize(
    "source", sorted(Path(__file__).with_name("version_1").glob("*.safetensors")), ids=lambda path: path.stem
)
def test_unexpected_weights_headers_never_crash(tmp_path, source):
    stored, path = read_weights(source), tmp_path / "damaged.safetensors"

    def export_with(description):
        write_weights(path, stored.tensors, description if isinstance(description, dict) else {})
        with suppress(DataError):
            export(path, tmp_path / "exported.safetensors")

    export_with(stored.description | {"architecture": {"\ud800": 1}})
    quickly(given(st.data())(lambda data: export_with(with_one_value_replaced(stored.description, data))))()


def test_input_past_the_limits_is_refused(tmp_path):
    box = {"label": "chair", "center": [0, 0, 0], "size": [1, 1, 1]}
    for boxes, message in ([box] * 100_001, "limit is 100,000"), ([box | {"yaw": -4e44}], "beyond 1e"):
        with pytest.raises(DataError, match=message):
            read_boxes(w.put(tmp_path / "boxes.json", json.dumps({"boxes": boxes})))
    with pytest.raises(DataError, match="limit is 200,000"):
        read_sens(w.put(tmp_path / "a.sens", w.sens_header(w.INTRINSICS, (8, 8, 8, 8), 2**40)))
    small = w.encoded(np.zeros((1, 1, 3), np.uint8), ".png")
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + small[24:29]
    huge = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    with pytest.raises(DataError, match="megapixels"):
        decode_color(huge, "huge.png")
    with pytest.raises(DataError, match="megapixels"):
        read_photo(w.put(tmp_path / "huge.png", huge), (8, 8), 8)


def test_depth_in_an_impossible_unit_is_left_out(tmp_path):
    content = w.sens_bytes().replace(struct.pack("<f", 1000), struct.pack("<f", 1e-40), 1)
    footage = read_sens(w.put(tmp_path / "a.sens", content))
    assert footage.frames.depth(0) is None and any("depth" in problem for problem in footage.problems)


@pytest.mark.filterwarnings("error")
def test_a_matrix_with_a_denormal_number_is_refused_without_a_warning():
    assert not is_rigid(np.array([[5, 6, 0, 0], [7, 6, 4, 5], [0, 5e-320, 0, 1], [0, 0, 5, 1]]))
