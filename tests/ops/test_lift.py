import pytest
import torch
from torch.autograd import grad
from torch.testing import assert_close

from nerfdets_ns.ops import lift as lifting
from nerfdets_ns.ops.lift import Weighted, lift, lift_reference
from nerfdets_ns.ops.lookup import FeatureMaps
from tests.samples import ring_of_cameras

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def random_inputs(views, points, device="cpu"):
    """Some points fall outside every image."""
    torch.manual_seed(0)
    tensors = (
        4 * torch.rand(points, 3) - 1.5,
        torch.randn(views, 8, 12, 7),
        torch.randn(views, 32, 48, 3),
        torch.randn(10),
    )
    tensors[0][0] = torch.tensor([0, 0, 0.8])
    cameras = ring_of_cameras(views).to(torch.float64).to(device)
    return cameras, [tensor.to(device, torch.float64).requires_grad_() for tensor in tensors]


def run(function, pooling, cameras, points, coarse, fine, code, nearest=False):
    if pooling == "weighted":
        pooling = Weighted(2, lambda distance: torch.sin(distance[..., None] * code))
    maps = [FeatureMaps(fine, nearest=nearest), FeatureMaps(coarse, (0.25, 0.24), (0.1, -0.2), nearest)]
    return function(points, cameras, maps, pooling)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("nearest", [False, True])
@pytest.mark.parametrize("pooling", ["mean", "moments", "weighted"])
@pytest.mark.parametrize(("views", "points"), [(1, 1), (3, 257), (101, 33)])
def test_lift_matches_the_reference_in_values_and_gradients(views, points, pooling, nearest, device, monkeypatch):
    monkeypatch.setattr(lifting, "PAIRS_PER_CHUNK", 125)
    monkeypatch.setattr(lifting, "MAX_KEPT_VALUES", 10_000)
    cameras, inputs = random_inputs(views, points, device)
    fast, plain = (run(function, pooling, cameras, *inputs, nearest) for function in (lift, lift_reference))
    assert_close(fast, plain)
    probe = torch.randn_like(plain.features)
    assert_close(*(grad(result.features, inputs, probe, materialize_grads=True) for result in (fast, plain)))


@pytest.mark.parametrize("pooling", ["mean", "moments", "weighted"])
def test_points_that_no_view_sees_get_zeros_and_zero_gradients(pooling):
    cameras, (points, *others) = random_inputs(3, 5)
    features, count = run(lift, pooling, cameras, points + torch.tensor([0, 0, 100]), *others)
    assert not features.any() and not count.any()
    assert not grad(features.sum(), points)[0].any()


def test_huge_logits_pick_one_view_without_overflow():
    cameras = ring_of_cameras(2)
    values = torch.tensor([[1.0, -1e4], [2.0, 1e4]]).view(2, 1, 1, 2)
    pooling = Weighted(1, lambda distance: torch.zeros(len(distance), 2))
    assert lift(torch.tensor([[0, 0, 0.8]]), cameras, [FeatureMaps(values)], pooling).features.item() == pytest.approx(
        2
    )
