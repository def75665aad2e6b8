"""tinycudann cannot be built without CUDA, so a stand-in with its layout of parameters takes its place."""

import sys
from importlib.util import find_spec
from itertools import pairwise
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from nerfdets_ns.messages import DataError
from nerfdets_ns.ops import mlp
from nerfdets_ns.ops.mlp import run_mlp

STACKS = [(5, 3), (47, 64, 4), (48, 64, 64, 17), (3, 16, 40, 16, 1), (20, 128, 128, 3)]


class StandIn(nn.Module):
    """One vector of row-major matrices, first layer first, without biases. Inputs and outputs come in sixteens."""

    def __init__(self, n_input_dims, n_output_dims, network_config):
        super().__init__()
        width = network_config["n_neurons"]
        assert (network_config["activation"], network_config["output_activation"]) == ("ReLU", "None")
        assert network_config["otype"] == "CutlassMLP" or width in (16, 32, 64, 128)
        assert n_input_dims % 16 == n_output_dims % 16 == width % 16 == 0
        self.sizes = list(pairwise([n_input_dims, *[width] * network_config["n_hidden_layers"], n_output_dims]))
        self.params = nn.Parameter(torch.randn(sum(columns * rows for columns, rows in self.sizes)))

    def forward(self, x):
        for index, matrix in enumerate(self.params.split([columns * rows for columns, rows in self.sizes])):
            x = (x.relu() if index else x) @ matrix.view(-1, x.shape[1]).T
        return x


@pytest.fixture(autouse=True)
def no_kept_networks():
    yield
    mlp._network.cache_clear()


def assert_agree(widths, device, tolerance):
    torch.manual_seed(0)
    layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths)).to(device)
    x = torch.randn(3, 7, widths[0], device=device, requires_grad=True)
    probe = torch.randn(3, 7, widths[-1], device=device)
    outputs = [run_mlp(layers, x, implementation) for implementation in ("tcnn", "torch")]
    found, plain = ((y, *torch.autograd.grad(y, [x, *layers.parameters()], probe)) for y in outputs)
    assert_close(found, plain, atol=tolerance, rtol=tolerance)
    assert run_mlp(layers, x[:, :0], "tcnn").shape == (3, 0, widths[-1])


@pytest.mark.parametrize("widths", STACKS)
def test_both_implementations_give_the_same_values_and_gradients(widths, monkeypatch):
    monkeypatch.setitem(sys.modules, "tinycudann", SimpleNamespace(Network=StandIn))
    assert_agree(widths, "cpu", 1e-5)


@pytest.mark.skipif(find_spec("tinycudann") is None, reason="needs tinycudann")
@pytest.mark.parametrize("widths", STACKS)
def test_the_real_tinycudann_agrees_to_float16(widths):
    assert_agree(widths, "cuda", 3e-2)


def test_a_missing_tinycudann_is_named_with_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "tinycudann", None)
    with pytest.raises(DataError, match=r"tinycudann.*choose `torch`"):
        run_mlp([nn.Linear(2, 16), nn.Linear(16, 1)], torch.zeros(1, 2), "tcnn")
