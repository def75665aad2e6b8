"""Similarities: the turns, shifts and changes of unit between a data set's own world and one with z up."""

import torch
from jaxtyping import Float
from torch import Tensor

Vector = tuple[float, float, float]
Z_UP: Vector = (0.0, 0.0, 1.0)


def similarity(
    rotation: Float[Tensor, "3 3"], shift: Vector = (0.0, 0.0, 0.0), scale: float = 1.0
) -> Float[Tensor, "4 4"]:
    """Takes p to scale * rotation @ p + shift."""
    matrix = torch.eye(4, dtype=torch.float64)
    matrix[:3, :3], matrix[:3, 3] = scale * rotation, matrix.new_tensor(shift)
    return matrix


def scale_of(new_from_old: Float[Tensor, "4 4"]) -> Float[Tensor, ""]:
    return new_from_old[:3, 2].norm()


def levelling(up: Vector) -> Float[Tensor, "4 4"]:
    """The least turn that takes this unit vector to +z."""
    x, y, z = up
    if z < -1 + 1e-9:
        return similarity(torch.tensor([1.0, -1, -1]).diag())
    k = 1 / (1 + z)
    rows = [[1 - k * x * x, -k * x * y, -x], [-k * x * y, 1 - k * y * y, -y], [x, y, z]]
    return similarity(torch.tensor(rows, dtype=torch.float64))
