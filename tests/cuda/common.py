import copy

import pytest
import torch

from nerfdets_ns.fit import Fitter
from nerfdets_ns.ops.dinov2 import PATCH, TAPPED_LAYERS, WIDTH

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device")
in_both_precisions = pytest.mark.parametrize("bfloat16", [False, True], ids=["float32", "bfloat16"])


def on_cuda(network, bfloat16):
    network = copy.deepcopy(network).to("cuda")
    network.use_bfloat16 = bfloat16
    return network


def relative_error(found, expected):
    """Over the whole tensor, since rounding may tip a ReLU or a nearest cell here and there."""
    found, expected = found.detach().cpu().double(), expected.detach().double()
    assert found.shape == expected.shape and expected.any()
    return float((found - expected).norm() / expected.norm())


def stirred(network, spread):
    """Layers that start at zero would hide the faults of those before them."""
    generator = torch.Generator().manual_seed(0)
    for weight in network.parameters():
        if not weight.any():
            weight.data += spread * torch.randn(weight.shape, generator=generator)
    return network


def check_step(network, recipe, example, bfloat16, *, loss_error, gradient_error, part=""):
    """The optimisers' first moments after one step are in proportion to the gradient. `part` chooses weights."""
    fitters = [Fitter(one, recipe, 10) for one in (on_cuda(network, bfloat16), copy.deepcopy(network))]
    losses, expected_losses = (fitter.step(0, [example]) for fitter in fitters)
    assert losses == pytest.approx(expected_losses, rel=loss_error, abs=loss_error / 10)
    assert relative_error(*(_first_moments(fitter, part) for fitter in fitters)) < gradient_error
    assert all(weight.isfinite().all() for weight in fitters[0].network.parameters())


def _first_moments(fitter, part):
    states = [state for name, state in fitter.moments().items() if part in name]
    return torch.cat([state.get("exp_avg", state.get("momentum")).flatten().cpu() for state in states])


def random_dinov2_weights():
    """Seeded, with the names and shapes of the hub's."""
    generator = torch.Generator().manual_seed(0)

    def noise(*shape):
        return 0.02 * torch.randn(shape, generator=generator)

    weights = {"cls_token": noise(1, 1, WIDTH), "position_embeddings": noise(1, 1 + 37**2, WIDTH)}
    norms, layers = ["layernorm"], {"patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH)}
    for layer in range(TAPPED_LAYERS[-1]):
        norms += [f"{layer}.norm1", f"{layer}.norm2"]
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{layer}.attention.{part}"] = WIDTH, WIDTH
        layers |= {f"{layer}.mlp.fc1": (4 * WIDTH, WIDTH), f"{layer}.mlp.fc2": (WIDTH, 4 * WIDTH)}
        weights |= {f"{layer}.layer_scale{number}.lambda1": 0.5 + noise(WIDTH) for number in (1, 2)}
    for name in norms:
        weights |= {f"{name}.weight": 1 + noise(WIDTH), f"{name}.bias": noise(WIDTH)}
    for name, shape in layers.items():
        weights |= {f"{name}.weight": noise(*shape), f"{name}.bias": noise(shape[0])}
    return weights
