"""Files as version 1 stored them. Every later release must open them, so they are never written again."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
from torch.testing import assert_close

from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.formats.boxes import box_records, read_boxes, read_vocabulary
from nerfdets_ns.formats.weights import read_weights
from nerfdets_ns.sparse.storage import load_network

FOLDER = Path(__file__).with_name("version_1")
LOADERS = {
    "grid": load_detector,
    "fast-detector": load_detector,
    "pixelnerf": load_network,
    "light-field": load_network,
}


@pytest.mark.parametrize("name", LOADERS)
def test_weights_open_whole(name):
    stored, network = read_weights(path := FOLDER / f"{name}.safetensors"), LOADERS[name](path)
    assert_close(network.state_dict(), stored.tensors, check_dtype=False, atol=0, rtol=0)
    settings = json.loads(json.dumps(asdict(network.config)))
    assert stored.description["architecture"].items() <= settings.items()
    assert list(getattr(network, "classes", [])) == stored.description.get("classes", [])


@pytest.mark.parametrize("name", ["boxes.json", "tilted-boxes.json"])
def test_boxes_open_whole(name):
    document = json.loads((FOLDER / name).read_text(encoding="utf-8"))
    for found, stored in zip(box_records(*read_boxes(FOLDER / name), scores=True), document["boxes"], strict=True):
        assert found == {key: pytest.approx(value) for key, value in stored.items()}
    assert read_vocabulary(FOLDER / name) == document["classes"]
