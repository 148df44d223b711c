"""CUDA graphs: a stage's hundreds of kernel launches become one."""

import gc
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from tta_ros.inference.device import URGENT

Steps = Mapping[str, Callable[[], Any]]
WARM_UPS = 3


class _Siblings(list[Any]):
    """The graphs captured on one stream. Destroying one frees the cuBLAS workspace of all, so they go together."""


_by_stream: WeakValueDictionary[int, _Siblings] = WeakValueDictionary()


@dataclass(frozen=True)
class Replay:
    graph: torch.cuda.CUDAGraph
    result: Any  # overwritten by the next replay
    step: Callable[[], Any]  # it owns the weights and kernels that the graph points to
    siblings: _Siblings

    def __call__(self) -> Any:
        self.graph.replay()
        return self.result


def possible_on(device: torch.device) -> bool:
    return device.type == "cuda"


@contextmanager
def preserved(state: Sequence[Tensor]) -> Iterator[None]:
    before = [tensor.clone() for tensor in state]
    try:
        yield
    finally:
        for tensor, value in zip(state, before, strict=True):
            tensor.copy_(value)


def capture(steps: Steps, state: Sequence[Tensor] = ()) -> dict[str, Replay]:
    """Record steps that take no arguments, have fixed shapes and never read a tensor on the host.

    The graphs share one memory pool. That is safe while a frame replays them in the order given, and reads each
    result before it replays an earlier step. It may skip any step. `state` is what they change in place.
    """
    stream, caller = torch.cuda.Stream(priority=URGENT), torch.cuda.current_stream()  # never a learner's stream
    siblings, pool = _by_stream.setdefault(stream.cuda_stream, _Siblings()), torch.cuda.graph_pool_handle()
    stream.wait_stream(caller)
    replays = {}
    try:
        with torch.cuda.stream(stream):
            with preserved(state):  # libraries choose their kernels and workspaces on the first runs
                for step in [*steps.values()] * WARM_UPS:
                    step()
            stream.synchronize()
            for name, step in steps.items():
                siblings.append(graph := torch.cuda.CUDAGraph())
                with _recording(graph, pool):
                    replays[name] = Replay(graph, step(), step, siblings)
    except Exception:
        _leave_capture_mode(stream, siblings)
        raise
    finally:
        caller.wait_stream(stream)
    return replays


@contextmanager
def _recording(graph: torch.cuda.CUDAGraph, pool: Any = None) -> Iterator[None]:
    """Not `torch.cuda.graph`: it waits for every stream, and leaves its own current if the capture fails."""
    with _collector_paused():
        graph.capture_begin(pool=pool, capture_error_mode="thread_local")  # the teacher and the learner go on
        try:
            yield
        except BaseException:
            with suppress(RuntimeError):  # it would only say that something went wrong before
                graph.capture_end()
            raise
        graph.capture_end()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """It could destroy an old graph, which spoils a capture that is under way."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _leave_capture_mode(stream: torch.cuda.Stream, siblings: _Siblings) -> None:
    """A failed capture leaves older PyTorch's random generator refusing every replay, until a capture succeeds."""
    with suppress(RuntimeError), torch.cuda.stream(stream), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the graph is empty
        siblings.append(graph := torch.cuda.CUDAGraph())
        with _recording(graph):
            pass


def capture_function(
    function: Callable[..., Any], examples: Sequence[Tensor], state: Sequence[Tensor] = ()
) -> Callable[..., Any]:
    """The function returns a tensor, or a tuple of them."""
    buffers = [example.clone() for example in examples]
    replay = capture({"": lambda: function(*buffers)}, state)[""]

    def call(*inputs: Tensor) -> Any:
        for buffer, value in zip(buffers, inputs, strict=True):
            buffer.copy_(value)
        result = replay()  # another call may come before this one's is read
        return tuple(map(Tensor.clone, result)) if isinstance(result, tuple) else result.clone()

    return call
