"""Time and peak memory, each in a process of its own."""

import resource
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any

import torch

ENOUGH_SECONDS = {"cpu": 20.0, "cuda": 1.0}
"""Work is repeated until it has taken this long, and the fastest run counts."""
MAX_RUNS = 20


@dataclass(frozen=True)
class Timed:
    """Work that is ready to run. Gradients are off unless it turns them on."""

    run: Callable[[], Any]
    scale: float = 1.0
    """The whole work as a multiple of what `run` does, where a subset stands for it."""
    figures: Callable[[Any], Mapping[str, float]] = lambda result: {}
    """More numbers to report, such as a PSNR, from what `run` returned. It is not timed, and may replace `seconds`."""


@dataclass(frozen=True)
class Row[Inputs]:
    """Rows that name the same function share its result. Other processes must be able to import each."""

    name: str
    inputs: Callable[[bool], Inputs]
    """Given whether the run is a quick one, what both sides work on."""
    baseline: Callable[[Inputs, str], Timed]
    """Prepares the work on a device, as does `ours`."""
    ours: Callable[[Inputs, str], Timed]


def measure[Inputs](work: Callable[[Inputs, str], Timed], inputs: Inputs, device: str, quick: bool) -> dict[str, float]:
    """Seconds, peak megabytes (of the whole process on a CPU) and the work's own figures."""
    timed = work(inputs, device)

    def run() -> tuple[float, object]:
        start = time.perf_counter()
        result = timed.run()
        torch.get_device_module(device).synchronize()
        return time.perf_counter() - start, result

    with torch.no_grad():
        if device == "cuda":  # The first run there loads and compiles kernels.
            run()
        first, result = run()
        seconds = [first]
        while not quick and len(seconds) < MAX_RUNS and (len(seconds) < 2 or sum(seconds) < ENOUGH_SECONDS[device]):
            seconds.append(run()[0])
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        peak = resident if device == "cpu" else torch.cuda.max_memory_allocated()
        return {"seconds": min(seconds) * timed.scale, "peak_mb": peak / 1e6, **timed.figures(result)}


def in_new_process[Inputs](
    work: Callable[[Inputs, str], Timed], inputs: Inputs, device: str, quick: bool
) -> dict[str, float]:
    # A fork server imports torch once for all. Its children count only those pages of libraries that they touch.
    context = get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.__main__"])
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(measure, work, inputs, device, quick).result()
