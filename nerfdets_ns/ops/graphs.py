"""Repeating a step of many small kernels without launching each from Python."""

import warnings
from collections.abc import Callable, Iterator

import torch

WARM_UP_STEPS = 3


def replayed(step: Callable[[], object], times: int, generator: torch.Generator) -> Iterator[None]:
    """Takes the step `times` times on the generator's GPU, most of them as a CUDA graph, and yields after each.

    The step must keep its shapes, draw from this generator alone, and exchange nothing with the host.
    """
    with torch.cuda.device(generator.device):
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        for _ in range(min(times, WARM_UP_STEPS)):
            with torch.cuda.stream(stream), warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*capturable=True")  # An optimiser cannot know of the graph to come.
                step()
            yield
        torch.cuda.current_stream().wait_stream(stream)
        if times > WARM_UP_STEPS:
            graph.register_generator_state(generator)
            # The viewer's threads may use the GPU meanwhile.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                step()
        for done in range(WARM_UP_STEPS, times):
            graph.replay()
            if done % 50 == 0 or done == times - 1:  # Else a progress bar would show what is merely queued.
                torch.cuda.current_stream().synchronize()
            yield
