"""CUDA graphs: a step's hundreds of kernel launches become one."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

Stages = Mapping[str, Callable[[], Any]]
WARM_UPS = 3


def rehearse(stages: Stages, state: Tensor, times: int = 1) -> None:
    """Run every stage so that libraries choose their kernels, and leave `state` as it was."""
    before = state.clone()
    try:
        for _ in range(times):
            for stage in stages.values():
                stage()
    finally:
        state.copy_(before)


def capture(stages: Stages, state: Tensor) -> dict[str, Callable[[], Any]]:
    """Record stages that take no arguments, have fixed shapes and never read a tensor on the host.

    The graphs share one memory pool. That is safe while a frame replays them in the order given, and reads each
    result before it replays an earlier stage. It may skip any stage.
    """
    with torch.cuda.device(state.device):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            rehearse(stages, state, WARM_UPS)
        torch.cuda.current_stream().wait_stream(stream)
        pool, captured = torch.cuda.graph_pool_handle(), dict(stages)
        for name, stage in stages.items():
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool=pool, stream=stream, capture_error_mode="thread_local"):
                captured[name] = partial(_replay, graph, stage())
    return captured


def _replay(graph: torch.cuda.CUDAGraph, result: Any) -> Any:
    graph.replay()
    return result
