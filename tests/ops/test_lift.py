import pytest
import torch
from torch.autograd import grad
from torch.testing import assert_close

from nerfdets_ns.ops import lift as lifting
from nerfdets_ns.ops.lift import HAS_TRITON, Weighted, lift, lift_fused, lift_reference
from nerfdets_ns.ops.lookup import FeatureMaps
from tests.samples import ring_of_cameras

needs_triton = pytest.mark.skipif(not HAS_TRITON, reason="Triton is not installed")
KERNEL_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def random_code(channels, width):
    return torch.randn(width), torch.randn(width), torch.randn(channels, width), torch.randn(channels)


def random_inputs(views, points, device="cpu"):
    """Some points fall outside every image."""
    torch.manual_seed(0)
    tensors = (
        4 * torch.rand(points, 3) - 1.5,
        torch.randn(views, 8, 12, 7),
        torch.randn(views, 32, 48, 3),
        *random_code(8, 3),
        torch.randn(8, 10),
    )
    tensors[0][0] = torch.tensor([0, 0, 0.8])
    cameras = ring_of_cameras(views).to(torch.float64).to(device)
    return cameras, [tensor.to(device, torch.float64).requires_grad_() for tensor in tensors]


def run(function, pooling, cameras, points, coarse, fine, *code, nearest=False):
    if pooling == "weighted":
        pooling = Weighted(2, *code)
    maps = [FeatureMaps(fine, nearest=nearest), FeatureMaps(coarse, (0.25, 0.24), (0.1, -0.2), nearest)]
    return function(points, cameras, maps, pooling)


@pytest.mark.parametrize("nearest", [False, True])
@pytest.mark.parametrize("pooling", ["mean", "moments", "weighted"])
@pytest.mark.parametrize(("views", "points"), [(1, 1), (3, 257), (101, 33)])
def test_lift_matches_the_reference_in_values_and_gradients(views, points, pooling, nearest, device, monkeypatch):
    monkeypatch.setattr(lifting, "PAIRS_PER_CHUNK", 125)
    monkeypatch.setattr(lifting, "MAX_KEPT_VALUES", 10_000)
    cameras, inputs = random_inputs(views, points, device)
    fast, plain = (run(function, pooling, cameras, *inputs, nearest=nearest) for function in (lift, lift_reference))
    assert_close(fast, plain)
    probe = torch.randn_like(plain.features)
    assert_close(*(grad(result.features, inputs, probe, materialize_grads=True) for result in (fast, plain)))


@pytest.mark.parametrize("pooling", ["mean", "moments", "weighted"])
def test_points_that_no_view_sees_get_zeros_and_zero_gradients(pooling):
    cameras, (points, *others) = random_inputs(3, 5)
    features, count = run(lift, pooling, cameras, points + torch.tensor([0, 0, 100]), *others)
    assert not features.any() and not count.any()
    assert not grad(features.sum(), points)[0].any()


@pytest.mark.parametrize("form", [lift, pytest.param(lift_fused, marks=needs_triton)])
def test_huge_logits_pick_one_view_without_overflow(form):
    cameras = ring_of_cameras(2).to(KERNEL_DEVICE)
    with torch.device(KERNEL_DEVICE):
        values = torch.tensor([[1.0, -1e4], [2.0, 1e4]]).view(2, 1, 1, 2)
        pooling = Weighted(1, *map(torch.zeros_like, random_code(2, 1)), torch.eye(2))
        features, _ = form(torch.tensor([[0, 0, 0.8]]), cameras, [FeatureMaps(values)], pooling)
    assert features.item() == pytest.approx(2)


def check_kernel(pooling, views, points, channels, *, heads=0, code=1, nearest=False, maps_learn=True, bfloat16=False):
    """Against the reference in float64. One point is seen by no view, and the maps end inside the image."""
    cameras, (places, *_) = random_inputs(views, points)
    places = torch.cat([places.detach(), places.new_tensor([[0, 0, 100]])])
    inputs = [places, torch.randn(views, 7, 9, channels), torch.randn(views, 3, 5, 2), *random_code(channels, code)]
    results = []
    for form, dtype in (lift_fused, torch.float32), (lift_reference, torch.float64):
        leaves = [tensor.float().to(KERNEL_DEVICE, dtype).clone() for tensor in inputs]
        if bfloat16:
            leaves[1] = leaves[1].bfloat16().to(torch.bfloat16 if form is lift_fused else dtype)
        learnt = [leaf.requires_grad_() for leaf in leaves if maps_learn or leaf.ndim < 4]
        maps = [FeatureMaps(leaves[1], (0.25, 0.3), (-2, -1.5), nearest), FeatureMaps(leaves[2], (0.1, 0.1))]
        weighted = Weighted(heads, *leaves[3:], torch.eye(channels).to(leaves[0]))
        maps, chosen = (maps[:1], weighted) if pooling == "weighted" else (maps, pooling)
        features, count = form(leaves[0], cameras.to(dtype).to(KERNEL_DEVICE), maps, chosen)
        probe = torch.randn(features.shape, generator=torch.Generator().manual_seed(0)).to(features)
        results.append([count, features, *grad(features, learnt, probe, materialize_grads=True)])
    assert results[1][0].max() > 0 and results[1][0][-1] == 0
    for fused, plain in zip(*results, strict=True):
        rounding = 2**-8 if fused.dtype == torch.bfloat16 else 0
        assert_close(fused.to(plain), plain, rtol=rounding, atol=2e-5 * max(1, plain.abs().max().item()))


@needs_triton
@pytest.mark.parametrize(
    ("pooling", "views", "points", "channels", "options"),
    [
        ("mean", 1, 1, 32, {}),
        ("mean", 3, 7, 3, {"nearest": True}),
        ("moments", 5, 7, 3, {}),
        ("moments", 3, 2, 32, {"maps_learn": False}),
        ("weighted", 5, 9, 18, {"heads": 3, "code": 7}),
        ("weighted", 3, 2, 18, {"heads": 3, "code": 7, "nearest": True, "maps_learn": False}),
        ("weighted", 4, 1, 264, {"heads": 8, "code": 32}),
        ("weighted", 4, 2, 264, {"heads": 8, "code": 32, "bfloat16": True}),
        ("mean", 3, 2, 256, {"nearest": True, "bfloat16": True}),
    ],
)
def test_the_kernel_matches_the_reference_in_values_and_gradients(pooling, views, points, channels, options):
    check_kernel(pooling, views, points, channels, **options)


@needs_triton
@pytest.mark.skipif(KERNEL_DEVICE == "cpu", reason="Triton's interpreter is too slow for these sizes")
@pytest.mark.parametrize(("views", "points"), [(3, 257), (101, 33)])
@pytest.mark.parametrize(("pooling", "channels"), [("mean", 256), ("moments", 32), ("weighted", 264)])
def test_the_kernel_matches_the_reference_when_many_points_share_cells(pooling, channels, views, points):
    check_kernel(pooling, views, points, channels, heads=8, code=32)
