"""What a missing GPU would do: graphs that record operations once and replay them, with CUDA's ways of failing."""

import itertools
import threading
import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tta_ros.inference import graphs

aten = torch.ops.aten
HOST_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
HOST_READS = {"cpu", "tolist", "item", "equal", "__bool__", "__float__", "__int__", "__index__"}
STREAMS = 3  # PyTorch hands out 32 in turn. With fewer, captures share one sooner


class HostReads(TorchFunctionMode):
    """Tells `seen` of each call that would wait for a GPU. On a CPU, some never reach the dispatcher."""

    def __init__(self, seen, names=HOST_READS):
        super().__init__()
        self._seen, self._names = seen, names

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if (name := getattr(function, "__name__", "")) in self._names:
            self._seen(name)
        return function(*args, **(kwargs or {}))


class Operations(TorchDispatchMode):
    """Keeps each operation's name, inputs and result."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        self.calls.append((op, tensors_in((args, kwargs)), result))
        return result


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if torch.is_tensor(leaf)]


class Pointer:
    """A place in memory. As in a real graph, it does not keep that memory alive."""

    def __init__(self, tensor):
        self._storage, self._dtype = weakref.ref(tensor.untyped_storage()), tensor.dtype
        self._layout = tensor.storage_offset(), tensor.shape, tensor.stride()

    def follow(self):
        if (storage := self._storage()) is None:
            raise RuntimeError("an illegal memory access: the graph points to a tensor that was freed")
        return torch.empty(0, dtype=self._dtype).set_(storage, *self._layout)


class Tape(TorchDispatchMode):
    """Records as a capture does: tensors by address, and every Python value as a constant."""

    def __init__(self):
        super().__init__()
        self.spoiled = False
        self._calls, self._pool, self._overwritten = [], [], []

    @contextmanager
    def recording(self):
        """A capture computes nothing, so what this changed is undone, and its results are spoiled."""
        try:
            with HostReads(self.refuse, HOST_READS | {"numpy", "__array__"}), self:
                yield
        finally:
            for tensor, value in reversed(self._overwritten):
                tensor.data.copy_(value)
            for storage in self._pool:
                storage.fill_(255)
            self._overwritten = []

    def refuse(self, name):
        self.spoiled = True
        raise RuntimeError(f"{name} needs the host, which is not permitted when a stream is capturing")

    def replay(self):
        with torch.no_grad():
            for op, arguments, results in self._calls:
                args, kwargs = tree_map_only(Pointer, Pointer.follow, arguments)
                for place, value in zip(results, tensors_in(op(*args, **kwargs)), strict=False):
                    place.follow().copy_(value)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs, inputs = kwargs or {}, tensors_in((args, kwargs))
        by_position = op is aten.index.Tensor and not any(x.dtype == torch.bool for x in inputs[1:])
        if (HOST_TAGS & set(op.tags) and not by_position) or op is aten.lift_fresh.default:
            self.refuse(op)
        arguments = tree_map_only(torch.Tensor, Pointer, (args, kwargs))
        writes = op._schema.is_mutable and torch.Tag.inplace_view not in op.tags
        if writes:
            self._overwritten.append((inputs[0], inputs[0].detach().clone()))
        result = op(*args, **kwargs)
        known = {id(x.untyped_storage()) for x in inputs}
        made = [x for x in tensors_in(result) if id(x.untyped_storage()) not in known]
        self._pool += [x.untyped_storage() for x in made]
        if made or writes:  # a view launches nothing
            self._calls.append((op, arguments, [Pointer(x) for x in made]))
        return result


class Stream:
    numbers = itertools.cycle(range(STREAMS))

    def __init__(self, priority=0):
        self.cuda_stream = next(self.numbers)

    def wait_stream(self, other):
        pass

    def synchronize(self):
        pass


class Graph:
    gpu = None

    def __init__(self):
        self._gpu, self._tape, self._recording, self._stream = self.gpu, Tape(), ExitStack(), None

    def capture_begin(self, pool=None, capture_error_mode="global"):
        gpu = self._gpu
        assert gpu.current is not gpu.default, "graphs must be captured on a stream of their own"
        self._tape.spoiled = capture_error_mode == "global" and gpu.others_work
        self._stream, gpu.capturing, gpu.generator_is_capturing = gpu.current.cuda_stream, self._tape, True
        self._workspace = gpu.workspaces[self._stream]
        gpu.captures += 1
        self._recording.enter_context(self._tape.recording())

    def capture_end(self):
        self._recording.close()
        self._gpu.capturing = None
        if self._tape.spoiled or self._gpu.fails("capture_end"):
            raise RuntimeError("operation failed due to a previous error during capture")
        self._gpu.generator_is_capturing = False

    def replay(self):
        if self._gpu.generator_is_capturing:
            raise RuntimeError("Offset increment outside graph capture encountered unexpectedly.")
        if self._workspace != self._gpu.workspaces[self._stream]:
            raise RuntimeError("an illegal memory access: the cuBLAS workspace was freed")
        if self._gpu.fails("launch"):
            raise RuntimeError("out of memory")
        self._gpu.replays += 1
        if not self._gpu.fails("result"):
            self._tape.replay()

    def __del__(self):
        self._gpu.workspaces[self._stream] += 1
        if self._gpu.capturing:
            self._gpu.capturing.spoiled = True


class Gpu:
    """`fails` is asked at each `capture_end`, and about each replay's `launch` and `result`."""

    def __init__(self, monkeypatch):
        self.fails = lambda event: False
        self.current = self.default = Stream()
        self.capturing, self.generator_is_capturing = None, False
        self.captures, self.replays, self.workspaces = 0, 0, Counter()
        self._threads = set(threading.enumerate())
        monkeypatch.setattr(Graph, "gpu", self)
        monkeypatch.setattr(graphs, "possible_on", lambda device: True)
        monkeypatch.setattr(graphs, "_by_stream", weakref.WeakValueDictionary())
        monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
        monkeypatch.setattr(torch.cuda, "Stream", Stream)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda: self.current)
        monkeypatch.setattr(torch.cuda, "stream", self._using)
        monkeypatch.setattr(torch.cuda, "graph_pool_handle", object)

    @property
    def others_work(self):
        return bool(set(threading.enumerate()) - self._threads)

    @contextmanager
    def _using(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before
