"""Muon (Jordan et al., 2024): momentum whose matrix is made orthogonal before each update."""

from collections.abc import Iterable, Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

MOMENTUM = 0.92
ITERATIONS = 4
POLYNOMIAL = 3.4445, -4.7750, 2.0315


class Readout(nn.Linear):
    """A last layer. It starts at zero, and is left to Adam."""

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)


class Muon(torch.optim.Optimizer):
    """PyTorch's own takes no convolutions, and works in bfloat16, which most CPUs are very slow at."""

    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__([{"params": list(weights)}], {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        (group,) = self.param_groups
        # Matrices whose shorter sides agree go through the iteration together, which spares a GPU many small calls.
        alike: dict[int, list[Tensor]] = {}
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            alike.setdefault(min(len(weight), weight[0].numel()), []).append(weight)
        for weights in alike.values():
            updates = [self._with_momentum(weight).flatten(1) for weight in weights]
            for weight, update in zip(weights, orthogonalized(updates), strict=True):
                # At this length an update is as large as Adam's, so the two share a learning rate.
                length = 0.2 * max(update.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.view_as(weight), alpha=group["lr"] * length)

    def _with_momentum(self, weight: Tensor) -> Tensor:
        assert weight.grad is not None
        if not (state := self.state[weight]):
            state["momentum"] = torch.zeros_like(weight)
        return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)


def orthogonalized(matrices: Sequence[Float[Tensor, "_rows _columns"]]) -> list[Float[Tensor, "_rows _columns"]]:
    """The same singular vectors, with singular values near 1, by Newton and Schulz's iteration.

    The shorter side must be the same in all.
    """
    # The iteration runs on the small Gram matrices, and each matrix is multiplied once, at the end.
    gram = torch.stack([one.T @ one if len(one) > one.shape[1] else one @ one.T for one in matrices])
    size = gram.double().norm(dim=(1, 2), keepdim=True).to(gram.dtype) + 1e-30
    gram, (a, b, c) = gram / size, POLYNOMIAL
    total = identity = torch.eye(gram.shape[1], device=gram.device)
    for _ in range(ITERATIONS):
        factor = a * identity + b * gram + c * gram @ gram
        total, gram = factor @ total, factor @ gram @ factor
    factors = zip(matrices, total / size.sqrt(), strict=True)
    return [one @ factor.T if len(one) > one.shape[1] else factor @ one for one, factor in factors]
