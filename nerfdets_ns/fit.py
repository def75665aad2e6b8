"""The training step, and a plain loop around it. Nerfstudio's trainer takes the same step."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import torch
from torch import Tensor, nn

log = logging.getLogger(__name__)


class Example(Protocol):
    """What a network takes in one pass."""

    def to(self, device: torch.device | str) -> "Example": ...


@dataclass(frozen=True)
class Recipe:
    """The optimiser and its schedule."""

    learning_rate: float = 2e-4
    backbone_rate_factor: float = 0.1
    """The backbone's learning rate, as a share of the others'."""
    weight_decay: float = 1e-4
    max_gradient_norm: float = 35.0
    decay: Literal["drops", "cosine"] = "drops"
    drops: tuple[float, ...] = (12 / 18, 16 / 18)
    """The shares of training after which the learning rate falls tenfold."""
    warmup: float = 0.0
    """The share of training over which the learning rate rises from zero."""

    def rate(self, step: int, steps: int) -> float:
        progress = step / steps
        ramp = min(1.0, (step + 1) / max(1.0, self.warmup * steps))
        if self.decay == "cosine":
            return self.learning_rate * ramp * (1 + math.cos(math.pi * progress)) / 2
        return self.learning_rate * ramp * 0.1 ** sum(progress >= drop for drop in self.drops)


class Fitter:
    """Updates a network, which maps an `Example` to named losses. The schedule depends on the step alone."""

    def __init__(self, network: nn.Module, recipe: Recipe, steps: int) -> None:
        self.network, self.recipe, self.steps = network, recipe, steps
        trained = {name: value for name, value in network.named_parameters() if value.requires_grad}
        backbone = [value for name, value in trained.items() if name.startswith("backbone.")]
        others = [value for name, value in trained.items() if not name.startswith("backbone.")]
        groups = [{"params": others}, {"params": backbone}]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
        self.device = next(network.parameters()).device

    def moments(self) -> dict[str, dict[str, Tensor]]:
        """The optimiser's state, by the name of each weight."""
        state = self.optimizer.state
        return {name: state[value] for name, value in self.network.named_parameters() if value in state}

    def resume(self, moments: dict[str, dict[str, Tensor]]) -> None:
        """The settings stay the recipe's, and a weight that was frozen before starts without moments."""
        for name, value in self.network.named_parameters():
            if value.requires_grad and name in moments:
                self.optimizer.state[value] = {key: saved.to(value.device) for key, saved in moments[name].items()}

    def step(self, step: int, batch: Sequence[Example]) -> dict[str, float]:
        """One update. It returns the mean losses. If the gradient is not finite, the network stays as it was."""
        self.network.train()
        statistics = [buffer.clone() for buffer in self.network.buffers()]
        means: dict[str, Tensor] = {}
        for example in batch:
            losses: dict[str, Tensor] = self.network(example.to(self.device))
            (torch.stack(list(losses.values())).sum() / len(batch)).backward()
            means |= {name: means.get(name, 0) + loss.detach() / len(batch) for name, loss in losses.items()}
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.max_gradient_norm, foreach=True)
        if norm.isfinite():
            rate = self.recipe.rate(step, self.steps)
            for group, factor in zip(self.optimizer.param_groups, (1, self.recipe.backbone_rate_factor), strict=True):
                group["lr"] = rate * factor
            self.optimizer.step()
        else:
            log.warning("Step %d was skipped, since its gradient is not finite.", step)
            for buffer, before in zip(self.network.buffers(), statistics, strict=True):
                buffer.copy_(before)
        self.optimizer.zero_grad()
        return {name: loss.item() for name, loss in means.items()}


def fit(
    network: nn.Module, recipe: Recipe, steps: int, batches: Callable[[int], Sequence[Example]]
) -> Iterator[dict[str, float]]:
    """Trains without Nerfstudio, and yields the losses of each step."""
    fitter = Fitter(network, recipe, steps)
    for step in range(steps):
        yield fitter.step(step, batches(step))
