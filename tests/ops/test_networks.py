import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch.testing import assert_close

from nerfdets_ns.ops import conv, winograd
from nerfdets_ns.ops.conv import Doubling, conv2d, conv3d, suits_winograd
from nerfdets_ns.ops.resnet import ResNet


@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2)])
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 6, 2), (4, 4, 8)])
def test_conv3d_matches_torch_in_values_and_gradients(shape, kernel, stride):
    inputs = [torch.randn(size).double().requires_grad_() for size in ((1, 5, *shape), (3, 5, kernel, kernel, kernel))]
    fast, plain = conv3d(*inputs, stride), F.conv3d(*inputs, stride=stride, padding=kernel // 2)
    assert_close(fast, plain)
    assert_close(*(torch.autograd.grad(result.square().sum(), inputs) for result in (fast, plain)))


@pytest.mark.parametrize("values_per_chunk", [400, 4000, 10**6])
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 6, 2), (5, 8, 9)])
def test_winograd_matches_torch_in_values_and_gradients(shape, values_per_chunk, monkeypatch):
    monkeypatch.setattr(conv, "suits_winograd", lambda *_: True)
    monkeypatch.setattr(winograd, "VALUES_PER_CHUNK", values_per_chunk)
    for ours, theirs, sizes in (
        (conv2d, F.conv2d, [(shape[0], 5, *shape[1:]), (3, 5, 3, 3), (3,)]),
        (conv3d, F.conv3d, [(1, 5, *shape), (3, 5, 3, 3, 3)]),
    ):
        inputs = [torch.randn(size).double().requires_grad_() for size in sizes]
        fast, plain = ours(*inputs).relu_(), theirs(*inputs, padding=1).relu_()
        assert_close(fast, plain)
        assert_close(*(torch.autograd.grad(result.square().sum(), inputs) for result in (fast, plain)))


def test_doubling_is_a_transposed_convolution():
    layer, volume = Doubling(5, 3), torch.randn(1, 5, 4, 3, 2)
    assert_close(layer(volume), F.conv_transpose3d(volume, layer.weight, stride=2))


def test_winograd_rounds_little_in_float32():
    torch.manual_seed(0)
    images, weight = torch.randn(2, 64, 15, 20).relu(), torch.randn(64, 64, 3, 3)
    assert suits_winograd(images.permute(0, 2, 3, 1), weight, 1)
    exact = F.conv2d(images.double(), weight.double(), padding=1)
    assert (conv2d(images, weight, None) - exact).std() < 2e-6 * exact.std()


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_the_folded_backbone_matches_torchvision_in_values_and_gradients(name):
    torch.manual_seed(0)
    plain, ours, images = torchvision.models.get_model(name), ResNet(name, 2), torch.randn(2, 3, 40, 56)
    ours.freeze(1)
    plain(images)  # Moves the running statistics off their defaults.
    ours.load_state_dict({key: plain.state_dict()[key] for key in ours.state_dict()})
    expected = torch.nn.Sequential(*list(plain.children())[:6]).eval().double()(images.double())
    found = ours.train().double().folded(torch.float64)(images.double())[-1]
    assert_close(found, expected)
    found.sum().backward()
    expected.sum().backward()
    assert_close(ours.layer2[0].conv1.weight.grad, plain.layer2[0].conv1.weight.grad)
    assert all(
        key.startswith("layer2") and "bn" not in key for key, value in ours.named_parameters() if value.requires_grad
    )
