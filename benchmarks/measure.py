"""Time and peak memory, each in a process of its own."""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch

from nerfdets_ns.scene import Room

Work = Callable[[Room, str], Callable[[], object]]


def measure(work: Work, room: Room, device: str, repeats: int) -> tuple[float, float]:
    """The least seconds of the repeats, and the peak megabytes: of the whole process on a CPU."""
    run, seconds = work(room, device), []
    for _ in range(repeats):
        start = time.perf_counter()
        with torch.no_grad():
            run()
        seconds.append(time.perf_counter() - start)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return min(seconds), (resident if device == "cpu" else torch.cuda.max_memory_allocated()) / 1e6


def in_new_process(work: Work, room: Room, device: str, repeats: int) -> tuple[float, float]:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(measure, work, room, device, repeats).result()
