"""Sharing a CPU's cores between small pieces of work."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch


def side_by_side[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, with a share of the cores for each item. Small tensors gain little from having all of them."""
    threads = torch.get_num_threads()
    workers = min(len(items), max(2, threads))
    try:
        with ThreadPoolExecutor(
            workers, initializer=torch.set_num_threads, initargs=(max(1, threads // workers),)
        ) as pool:
            return list(pool.map(function, items))
    finally:
        torch.set_num_threads(threads)
