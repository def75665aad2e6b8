"""The processes that share one job, on `torch.distributed`. A lone process is a team of one."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from nerfdets_ns.messages import DataError, TeamBrokenError

PATIENCE = timedelta(hours=6)
"""The others wait while the first process tunes an encoder or is paused. One that has ended is noticed at once."""
MEETING_VARIABLE = "NERFDETS_MEETING"
"""Where the processes find each other, if not where torchrun says."""


@dataclass(frozen=True)
class Team:
    """Every process must make the same calls in the same order, except those of `share`."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int | None = None
    """The processes on this machine, if a launcher started them."""

    @staticmethod
    def launched() -> "Team":
        """From torchrun's variables. Some clusters set RANK in every shell, but none sets LOCAL_RANK."""
        if "LOCAL_RANK" not in os.environ:
            return Team()
        place = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
        return Team(*place, local_size=int(os.environ.get("LOCAL_WORLD_SIZE", 1)))

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def join(self) -> None:
        if self.size == 1 or dist.is_initialized():
            return
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        try:
            dist.init_process_group(backend, os.getenv(MEETING_VARIABLE), PATIENCE, self.size, self.rank)
        except RuntimeError as error:
            raise DataError(
                f"The run's {self.size} processes could not meet ({str(error).splitlines()[0]}). "
                "Give the first machine's address with a port that is free."
            ) from error

    def share[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.size]

    def gathered[Item](self, value: Item) -> list[Item]:
        """Each process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            with _unbroken():
                dist.all_gather_object(values, value)
        return values

    def joined[Item](self, work: Callable[[], list[Item]]) -> list[Item]:
        """The inverse of `share`, for the results of work on it. If any process meets bad input, all raise."""
        shares = self.gathered(_outcome(work))
        results: list[Any] = [None] * sum(len(_result(own)) for own in shares)
        for rank, own in enumerate(shares):
            results[rank :: self.size] = _result(own)
        return results

    def from_first[Item](self, work: Callable[[], Item]) -> Item:
        """The first process alone does the work. All get its result, or raise its error."""
        outcomes: list[Any] = [_outcome(work) if self.is_first else None]
        if self.size > 1:
            with _unbroken():
                dist.broadcast_object_list(outcomes)
        return _result(outcomes[0])

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Each becomes its sum over the processes, in float32 and in one exchange."""
        if self.size > 1 and tensors:
            flat = torch.cat([tensor.flatten().float() for tensor in tensors])
            with _unbroken():
                dist.all_reduce(flat)
            for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(total.view_as(tensor))

    def mean(self, tensor: Tensor) -> Tensor:
        """Over the processes, with a gradient, which every process must then ask for."""
        return _Sum.apply(tensor, self) / self.size  # pyright: ignore[reportOptionalOperand]


ALONE = Team()


def take_own_gpu() -> None:
    """Under a launcher, "cuda" then means this process's GPU."""
    if torch.cuda.is_available() and (team := Team.launched()).local_size:
        if team.local_rank >= (present := torch.cuda.device_count()):
            raise DataError(f"This machine has {present} GPUs. Start at most as many processes on it.")
        torch.cuda.set_device(team.local_rank)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, team: Team) -> Tensor:
        ctx.team = team
        team.add_up([total := tensor.clone()])
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        ctx.team.add_up([total := gradients[0].clone()])
        return total, None


def _outcome[Item](work: Callable[[], Item]) -> Item | DataError | OSError:
    try:
        return work()
    except (DataError, OSError) as error:
        return error


def _result[Item](outcome: Item | DataError | OSError) -> Item:
    if isinstance(outcome, DataError | OSError):
        raise outcome
    return outcome


@contextmanager
def _unbroken() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise TeamBrokenError from error
