import json

import cv2
import pytest

import nerfdets_ns
from nerfdets_ns.detection.storage import save_detector
from nerfdets_ns.sparse.storage import save_network
from tests.cuda.common import needs_cuda, stirred
from tests.samples import small_detector, small_fast_detector, small_network

pytestmark = needs_cuda


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*")}


@pytest.mark.usefixtures("random_dinov2")
@pytest.mark.parametrize("method", ["nerfdets", "nerfdets-fast"])
def test_detect_writes_what_it_does_on_the_cpu(method, tmp_path):
    nerfdets_ns.synth_rooms(tmp_path / "rooms", count=1, frames=4, width=64, height=48)
    detector, weights = small_detector() if method == "nerfdets" else small_fast_detector(), tmp_path / "a.safetensors"
    if method == "nerfdets-fast":
        detector.voter.classifier.bias.data[0] = 4  # Every pixel votes.
    save_detector(stirred(detector, 0.05), weights)
    best = {}
    for device, precision in ("cpu", "float32"), ("cuda", "float32"), ("cuda", "auto"):
        out, options = tmp_path / device / precision, {"split": "all", "min_score": 1e-3}
        (path,) = nerfdets_ns.detect(
            tmp_path / "rooms", out, weights, device=device, precision=precision, **options
        ).values()
        best[device, precision] = json.loads(path.read_text())["boxes"][0]["score"]
        assert files_in(out) == files_in(tmp_path / "cpu" / "float32")
    assert best["cuda", "float32"] == pytest.approx(best["cpu", "float32"], rel=0.2)


def test_reconstruct_writes_what_it_does_on_the_cpu(tmp_path):
    nerfdets_ns.synth_objects(tmp_path / "objects", count=1, views=4, size=40)
    network, weights = small_network(), tmp_path / "weights.safetensors"
    network.coarse.lin_out.bias.data[3] = network.fine.lin_out.bias.data[3] = 30
    save_network(network, weights)
    options = {"split": "all", "views": 2, "fine_tune": 5, "turntable_frames": 1, "turntable_size": 32}
    options["refine_splats"] = False  # gsplat would first compile for minutes.
    (expected,), (found,) = (
        nerfdets_ns.reconstruct(tmp_path / "objects", tmp_path / device, weights, device=device, **options).values()
        for device in ("cpu", "cuda")
    )
    assert files_in(found) == files_in(expected)
    image, expected_image = (cv2.imread(str(min((folder / "images").iterdir()))) for folder in (found, expected))
    assert expected_image.any() and cv2.PSNR(image, expected_image) > 30
