"""Muon (Jordan et al., 2024): momentum whose matrix is made orthogonal before each update."""

from collections.abc import Iterable

import torch
from jaxtyping import Float
from torch import Tensor

MOMENTUM = 0.92
ITERATIONS = 4
POLYNOMIAL = 3.4445, -4.7750, 2.0315


class Muon(torch.optim.Optimizer):
    """PyTorch's own takes no convolutions, and works in bfloat16, which most CPUs are very slow at."""

    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__([{"params": list(weights)}], {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        (group,) = self.param_groups
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            update = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
            # At this length an update is as large as Adam's, so the two share a learning rate.
            length = 0.2 * max(update.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(orthogonalized(update).view_as(weight), alpha=group["lr"] * length)


def orthogonalized(matrix: Float[Tensor, "rows columns"]) -> Float[Tensor, "rows columns"]:
    """The same singular vectors, with singular values near 1, by Newton and Schulz's iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalized(matrix.T).T.contiguous()
    # The iteration runs on the small Gram matrix, and the wide matrix is multiplied once, at the end.
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T
    scale = gram.norm().sqrt() + 1e-12
    gram, (a, b, c) = gram / scale**2, POLYNOMIAL
    total = identity = torch.eye(len(gram), device=gram.device)
    for _ in range(ITERATIONS):
        factor = a * identity + b * gram + c * gram @ gram
        total, gram = factor @ total, factor @ gram @ factor
    return total / scale @ matrix
