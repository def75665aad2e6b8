import json
import sys
import types

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

import nerfdets_ns
from nerfdets_ns.detection.storage import load_detector, save_detector
from nerfdets_ns.formats.weights import read_checkpoint, read_weights, write_weights
from nerfdets_ns.messages import DataError
from tests.samples import random_views, small_detector


@pytest.fixture
def saved(tmp_path):
    save_detector(small_detector(), tmp_path / "weights.safetensors")
    return tmp_path / "weights.safetensors"


def test_an_exported_detector_finds_the_same_boxes(saved, tmp_path):
    original, views = small_detector().eval(), random_views()
    copy = load_detector(nerfdets_ns.export(saved, tmp_path / "copy.safetensors"))
    assert (copy.config, copy.classes, copy.oriented) == (original.config, original.classes, True)
    assert_close(*(vars(detector.detect(detector.encode(views), 0.0)) for detector in (copy, original)))


def test_export_replaces_nothing(saved):
    with pytest.raises(DataError, match="already exists"):
        nerfdets_ns.export(saved, saved)


def test_a_run_loads_without_its_config_being_parsed(saved, tmp_path):
    (tmp_path / "config.yml").write_text("!!python/object/apply:builtins.exit [3]")
    assert load_detector(tmp_path / "config.yml").classes == load_detector(tmp_path).classes == ("chair", "table")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop("fpn.output.bias"), "1 missing, such as fpn.output.bias"),
        (lambda tensors: tensors.update(extra=torch.zeros(1)), "1 unknown, such as extra"),
        (lambda tensors: tensors.update({"fpn.output.bias": torch.zeros(1)}), "another shape"),
        (lambda tensors: tensors["fpn.output.bias"].fill_(torch.nan), "not finite"),
    ],
)
def test_weights_load_strictly(saved, change, message):
    stored = read_weights(saved)
    change(stored.tensors)
    write_weights(saved, stored.tensors, stored.description)
    with pytest.raises(DataError, match=message):
        load_detector(saved)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "did not write it"),
        ({"nerfdets-ns": "[]"}, "did not write it"),
        ({"nerfdets-ns": json.dumps({"version": 2})}, "Upgrade"),
        ({"nerfdets-ns": json.dumps({"version": 1, "task": "detection"})}, "does not describe"),
    ],
)
def test_other_safetensors_files_are_explained(saved, metadata, message):
    save_file({"weight": torch.zeros(1)}, saved, metadata)
    with pytest.raises(DataError, match=message):
        load_detector(saved)


@pytest.mark.parametrize("name", ["cut.safetensors", "cut.pth"])
@pytest.mark.parametrize("length", [0, 5, 5000])
def test_a_cut_file_is_named(saved, tmp_path, name, length):
    (tmp_path / name).write_bytes(saved.read_bytes()[:length])
    with pytest.raises(DataError, match=name):
        load_detector(tmp_path / name)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"state_dict": {}, "meta": Trap()}, tmp_path / "trap.pth")
    with pytest.raises(DataError, match="run code"):
        load_detector(tmp_path / "trap.pth")
    assert not (tmp_path / "ran").exists()


class HistoryBuffer:
    __module__ = "mmengine.logging.history_buffer"

    def __init__(self):
        self.values, self.statistics = np.arange(3.0), {"mean": HistoryBuffer.mean, "last": np.float32(1)}

    def mean(self): ...

    mean.__module__ = __module__


def test_the_logs_in_an_mmengine_checkpoint_are_passed_over(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        for name in ("mmengine", HistoryBuffer.__module__):
            patch.setitem(sys.modules, name, types.SimpleNamespace(HistoryBuffer=HistoryBuffer))
        torch.save(
            {"state_dict": {"a": torch.ones(1)}, "message_hub": {"loss": HistoryBuffer()}}, tmp_path / "port.pth"
        )
    assert read_checkpoint(tmp_path / "port.pth")["state_dict"] == {"a": 1}
