"""The training step, and a plain loop around it. Nerfstudio's trainer takes the same step."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import torch
from torch import Tensor, nn

from nerfdets_ns.ops.muon import Muon, Readout
from nerfdets_ns.ops.team import ALONE, Team
from nerfdets_ns.ops.threads import side_by_side

log = logging.getLogger(__name__)
LINEAR_DECAY_SHARE = 0.7
"""The linear schedule holds its rate, and falls to zero over this last share of training."""


class Example(Protocol):
    """What a network takes in one pass."""

    def to(self, device: torch.device | str) -> "Example": ...


@dataclass(frozen=True)
class Recipe:
    """The optimiser and its schedule."""

    learning_rate: float = 2e-4
    """At its highest."""
    backbone_rate_factor: float = 0.1
    """The backbone's learning rate, as a share of the others'."""
    offset_rate_factor: float = 1.0
    """The same for the layers that predict offsets. A high rate drives them to their limit, where they stay."""
    weight_decay: float = 1e-4
    """As in AdamW."""
    max_gradient_norm: float = 35.0
    """A longer gradient is scaled down to this."""
    decay: Literal["drops", "cosine", "linear"] = "drops"
    """How the learning rate falls."""
    drops: tuple[float, ...] = (12 / 18, 16 / 18)
    """The shares of training after which the learning rate falls tenfold."""
    warmup: float = 0.0
    """The share of training over which the learning rate rises from zero."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """Muon takes the hidden layers' matrices, and leaves the other weights to AdamW."""
    side_by_side: bool = False
    """On a CPU, each scene of a batch gets a share of the cores. That suits small networks without BatchNorm."""

    def rate_factor(self, weight_name: str) -> float:
        if weight_name.startswith("backbone."):
            return self.backbone_rate_factor
        return self.offset_rate_factor if ".offsets." in weight_name else 1.0

    def rate(self, step: int, steps: int) -> float:
        progress = step / steps
        ramp = min(1.0, (step + 1) / max(1.0, self.warmup * steps))
        if self.decay == "linear":
            return self.learning_rate * ramp * min(1.0, (1 - progress) / LINEAR_DECAY_SHARE)
        if self.decay == "cosine":
            return self.learning_rate * ramp * (1 + math.cos(math.pi * progress)) / 2
        return self.learning_rate * ramp * 0.1 ** sum(progress >= drop for drop in self.drops)


class Fitter:
    """Updates a network, which maps an `Example` to named losses. The schedule depends on the step alone."""

    def __init__(self, network: nn.Module, recipe: Recipe, steps: int, team: Team = ALONE) -> None:
        self.network, self.recipe, self.steps, self.team = network, recipe, steps, team
        trained = {name: value for name, value in network.named_parameters() if value.requires_grad}
        hidden = _hidden_matrices(network) if recipe.optimizer == "muon" else []
        self.muon = Muon([trained.pop(name) for name in hidden if name in trained], recipe.weight_decay)
        factors = {name: recipe.rate_factor(name) for name in trained}
        groups = [
            {"params": [value for name, value in trained.items() if factors[name] == factor], "factor": factor}
            for factor in sorted(set(factors.values()))
        ]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
        self.device = next(network.parameters()).device

    def moments(self) -> dict[str, dict[str, Tensor]]:
        """The optimiser's state, by the name of each weight."""
        state = self.optimizer.state | self.muon.state
        return {name: state[value] for name, value in self.network.named_parameters() if value in state}

    def resume(self, moments: dict[str, dict[str, Tensor]]) -> None:
        """The settings stay the recipe's, and a weight that was frozen before starts without moments."""
        for name, value in self.network.named_parameters():
            if value.requires_grad and name in moments:
                optimizer = self.muon if "momentum" in moments[name] else self.optimizer
                optimizer.state[value] = {key: saved.to(value.device) for key, saved in moments[name].items()}

    def step(self, step: int, batch: Sequence[Example]) -> dict[str, float]:
        """One update from the team's batches together, and their mean losses. This process's batch may be empty.

        If it fails, or its loss or gradient is not finite, the network stays as it was. Running statistics follow the
        first example alone, as under DistributedDataParallel, so they do not depend on the size of the team.
        """
        self.network.train()
        buffers = list(self.network.buffers())
        kept, after_first = [buffer.clone() for buffer in buffers], buffers
        examples, means = sum(self.team.gathered(len(batch))), Counter()
        try:
            learnt = []
            for losses in self._learn_from(batch, examples):
                after_first = after_first if learnt else [buffer.clone() for buffer in buffers]
                learnt.append({name: loss.detach() / examples for name, loss in losses.items()})
            for own in self.team.gathered([_as_numbers(losses) for losses in learnt]):
                for losses in own:
                    means.update(losses)
            self._pool(after_first)
            norm = nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.max_gradient_norm, foreach=True)
            if norm.isfinite() and math.isfinite(means.total()):
                self._update(self.recipe.rate(step, self.steps))
                kept = after_first
            else:
                log.warning("Step %d was skipped, since its loss or gradient is not finite.", step)
        finally:
            for buffer, value in zip(buffers, kept, strict=True):
                buffer.copy_(value)
            self.network.zero_grad()
        return dict(means)

    def _update(self, rate: float) -> None:
        for group in *self.optimizer.param_groups, *self.muon.param_groups:
            group["lr"] = rate * group.get("factor", 1.0)
        self.optimizer.step()
        self.muon.step()

    def _pool(self, statistics: list[Tensor]) -> None:
        """Sums the gradients and takes the first process's statistics. A weight that no process used gets none."""
        if self.team.size == 1:
            return
        weights = list(self.network.parameters())
        used = zip(*self.team.gathered([weight.grad is not None for weight in weights]), strict=True)
        gradients = [_gradient_of(weight) for weight, anywhere in zip(weights, used, strict=True) if any(anywhere)]
        self.team.add_up([*gradients, *(one if self.team.is_first else one.zero_() for one in statistics)])

    def _learn_from(self, batch: Sequence[Example], examples: int) -> Iterator[dict[str, Tensor]]:
        """Adds each example's share of the gradient, in order, and yields its losses."""

        def forward(example: Example) -> tuple[dict[str, Tensor], Tensor]:
            losses: dict[str, Tensor] = self.network(example.to(self.device))
            return losses, torch.stack(list(losses.values())).sum() / examples

        if not (self.recipe.side_by_side and self.device.type == "cpu" and len(batch) > 1):
            for losses, total in map(forward, batch):
                total.backward()
                yield losses
            return

        # Each thread keeps a whole gradient of its own, so that the sum has a fixed order.
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]

        def with_gradients(example: Example) -> tuple[dict[str, Tensor], Sequence[Tensor | None]]:
            losses, total = forward(example)
            return losses, torch.autograd.grad(total, weights, allow_unused=True)

        for losses, gradients in side_by_side(with_gradients, batch):
            for weight, gradient in zip(weights, gradients, strict=True):
                if gradient is not None:
                    _gradient_of(weight).add_(gradient)
            yield losses


def _gradient_of(weight: Tensor) -> Tensor:
    if weight.grad is None:
        weight.grad = torch.zeros_like(weight)
    return weight.grad


def _as_numbers(losses: dict[str, Tensor]) -> dict[str, float]:
    return dict(zip(losses, torch.stack(list(losses.values())).tolist(), strict=True))


def _hidden_matrices(network: nn.Module) -> list[str]:
    layers = [(name, layer) for name, layer in network.named_modules() if not isinstance(layer, Readout)]
    return [f"{name}.weight" for name, layer in layers if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d)]


def fit(
    network: nn.Module, recipe: Recipe, steps: int, batches: Callable[[int], Sequence[Example]]
) -> Iterator[dict[str, float]]:
    """Trains without Nerfstudio, and yields the losses of each step."""
    fitter = Fitter(network, recipe, steps)
    for step in range(steps):
        yield fitter.step(step, batches(step))
