from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from nerfdets_ns.data.frames import ImageSize, load_views
from nerfdets_ns.detection.config import NERFDETS, NERFDETS_FAST
from nerfdets_ns.detection.fast.depth import Glance
from nerfdets_ns.detection.fast.planes import snapped
from nerfdets_ns.detection.fast.scale import metres_per_unit
from nerfdets_ns.detection.storage import load_detector
from nerfdets_ns.geometry.boxes import same_class_iou
from nerfdets_ns.geometry.cameras import image_rays
from nerfdets_ns.ops.encoding import positional_encoding
from nerfdets_ns.synthetic.furnished.library import Library
from nerfdets_ns.synthetic.furnished.rooms import make_furnished_room
from tests.cuda.common import check_step, in_both_precisions, needs_cuda, on_cuda, relative_error, stirred
from tests.samples import SMALL, random_views, small_detector, small_example, small_fast_detector

pytestmark = [needs_cuda, pytest.mark.usefixtures("random_dinov2")]
CHANGES = {
    "nerfdet": {"fusion": "released", "offset_stages": 0, "field": replace(SMALL.field, released=True)},
    "nerfdets": {},
}


def share_found_again(expected, found, min_iou):
    """Of the best boxes. Untrained scores lie close together, so rounding may swap a few."""
    assert len(expected) >= 3 and found.center.is_cpu
    return float((same_class_iou(expected[:20], found).amax(1) > min_iou).float().mean())


@pytest.fixture(params=["0", "1"], ids=["plain", "fused"])
def _kernels(request, monkeypatch):
    monkeypatch.setenv("NERFDETS_FUSED", request.param)


@pytest.fixture(scope="module")
def room():
    return make_furnished_room(Library(None, {}, {}), 7, 0, frames=24, width=112, height=84)


@pytest.fixture(scope="module")
def views(room):
    return load_views(room, range(24), ImageSize(112, 84))


@in_both_precisions
@pytest.mark.usefixtures("_kernels")
@pytest.mark.parametrize("method", CHANGES)
@torch.no_grad()
def test_the_papers_detectors_detect_and_render_as_on_the_cpu(method, bfloat16):
    def outputs(detector):
        encoded = detector.encode(random_views())
        last = detector.trace(encoded, detector.grid).predictions[-1]
        rendering = detector.render(encoded, image_rays(random_views(seed=1).cameras[:1])[::7])
        scores = last.class_logits - last.class_logits.mean()
        return detector.detect(encoded, 0.0), (scores, last.regression, rendering.color, rendering.depth)

    detector = stirred(small_detector(**CHANGES[method]), 0.05).eval()
    (expected_boxes, expected), (boxes, found) = outputs(detector), outputs(on_cuda(detector, bfloat16))
    assert max(map(relative_error, found, expected)) < (0.05 if bfloat16 else 2e-3)
    assert share_found_again(expected_boxes, boxes, 0.2 if bfloat16 else 0.99) >= 0.8


@in_both_precisions
@pytest.mark.usefixtures("_kernels")
@pytest.mark.parametrize("method", CHANGES)
def test_the_papers_detectors_train_as_on_the_cpu(method, bfloat16):
    """Through three untrained U-Nets, noise of bfloat16's size changes the gradient by 70%, in float32 too."""
    part = ".head." if bfloat16 and method == "nerfdets" else ""
    errors = {"loss_error": 0.03, "gradient_error": 0.3} if bfloat16 else {"loss_error": 1e-3, "gradient_error": 0.08}
    detector = stirred(small_detector(**CHANGES[method]), 0.01)
    check_step(detector, NERFDETS.recipe, small_example(), bfloat16, part=part, **errors)


@in_both_precisions
def test_the_fast_detector_places_pixels_as_on_the_cpu(views, bfloat16):
    detector = load_detector()
    expected, found = (one.encode(views).maps for one in (detector, on_cuda(detector, bfloat16)))
    assert relative_error(found.log_depth.exp(), expected.log_depth.exp()) < (0.1 if bfloat16 else 0.01)
    assert relative_error(found.features, expected.features) < (0.15 if bfloat16 else 0.02)


@torch.no_grad()
def test_the_fast_detector_detects_and_renders_as_on_the_cpu(views):
    def outputs(detector):
        encoded = detector.encode(views)
        return detector.detect(encoded, 0.0), detector.render(encoded, image_rays(views.cameras[:1])[::7])

    detector = load_detector()
    (expected_boxes, expected), (boxes, found) = outputs(detector), outputs(on_cuda(detector, False))
    assert share_found_again(expected_boxes, boxes, 0.9) >= 0.8
    assert relative_error(found.color, expected.color) < 0.1


def test_flat_boxes_are_snapped_as_on_the_cpu(room, views):
    """A random backbone finds none, so the true boxes are made flat."""
    boxes = replace(room.boxes, size=room.boxes.size * torch.tensor([1, 0.05, 1]))
    expected, found = (
        snapped(boxes, one.cameras, one.images.float().mean(1) / 255, one.depth.clamp(min=0.1).log()).center
        for one in (views, views.to("cuda"))
    )
    assert relative_error(found - boxes.center, expected - boxes.center) < 0.05


def test_the_scale_is_found_from_perfect_descriptors(views):
    views, depth = views.to("cuda"), views.depth[:, 2::4, 2::4].clamp(min=0.1).to("cuda")
    cameras = views.cameras.resized(depth.shape[2], depth.shape[1])
    points = image_rays(cameras).at(depth.reshape(-1, 1)).view(*depth.shape, 3)
    descriptors = F.normalize(positional_encoding(points, 4)[..., 3:], dim=-1)
    scale = metres_per_unit(Glance(points, descriptors, depth.log()), cameras.scaled(4))
    assert scale == pytest.approx(0.25, rel=0.1)


@in_both_precisions
def test_the_fast_detector_trains_as_on_the_cpu(bfloat16):
    errors = {"loss_error": 0.1, "gradient_error": 0.4} if bfloat16 else {"loss_error": 0.01, "gradient_error": 0.05}
    detector, example = stirred(small_fast_detector(), 0.02), small_example(random_views(8, 56, 42))
    check_step(detector, NERFDETS_FAST.recipe, example, bfloat16, **errors)
