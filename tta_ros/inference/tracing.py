"""A function's operations as a graph, recorded beside the camera's thread.

PyTorch's own tracers patch every thread's modules while they run, and hold the interpreter for seconds.
"""

import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

Rewrites = Mapping[Any, Callable[..., Tensor]]  # for an operation, the function to record in its place


def trace(function: Callable[..., Tensor], inputs: Sequence[Tensor], rewrites: Rewrites) -> fx.GraphModule:
    """Shapes become constants, and so does each tensor that the function brings along."""
    recorder = _Recorder(rewrites)
    for index, tensor in enumerate(inputs):
        recorder.note(tensor, recorder.graph.placeholder(f"input{index}"))
    with torch.no_grad(), recorder:
        result = function(*inputs)
    recorder.graph.output(recorder.node_of(result))
    return fx.GraphModule(recorder.constants, recorder.graph)


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class _Recorder(TorchDispatchMode):
    def __init__(self, rewrites: Rewrites) -> None:
        super().__init__()
        self.graph, self.constants = fx.Graph(), nn.Module()
        self._rewrites, self._nodes = rewrites, WeakIdKeyDictionary()
        self._writes: Counter[int] = Counter()  # to each storage

    def note(self, tensor: Tensor, node: fx.Node) -> None:
        node.meta["val"] = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
        self._nodes[tensor] = node, self._writes[_storage(tensor)]

    def node_of(self, tensor: Tensor) -> fx.Node:
        if tensor not in self._nodes:
            self.constants.register_buffer(name := f"constant{len(self.graph.nodes)}", tensor)
            self.note(tensor, self.graph.create_node("get_attr", name))
        node, writes = self._nodes[tensor]
        if writes != self._writes[_storage(tensor)]:  # a converter would not see that write
            raise RuntimeError("the model changes a tensor through a view of it")
        return node

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op in self._rewrites:
            with self:
                return self._rewrites[op](*args, **(kwargs or {}))
        if torch.Tag.data_dependent_output in op.tags:
            raise RuntimeError("the model's steps depend on the values in a frame")
        node = self.graph.call_function(op, *tree_map_only(Tensor, self.node_of, (args, kwargs or {})))
        result = op(*args, **(kwargs or {}))
        if isinstance(result, Tensor):
            self._writes[_storage(result)] += op._schema.is_mutable
            self.note(result, node)
        elif isinstance(result, tuple | list):
            for index, part in enumerate(result):
                if isinstance(part, Tensor):
                    self.note(part, self.graph.call_function(operator.getitem, (node, index)))
        return result
