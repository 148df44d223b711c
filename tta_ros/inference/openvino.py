"""OpenVINO, on x86-64 CPUs. A domain's parameters are inputs of the compiled model, so changing them costs nothing."""

import copy
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from tta_ros.inference.stage import Function
from tta_ros.models.network import Network

_PRECISIONS = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}
_converting = threading.Lock()  # the tracer and the converter keep global state


@cache
def _library() -> tuple[Any, Any]:
    """Importing it would report the import to its makers. Without that package it uses a stub that sends nothing."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino, openvino.Core()


def _converted(network: Network, function: Callable[..., Tensor], examples: Sequence[Tensor]) -> Any:
    """Not by `torch.export`, which changes how modules behave on every thread while it traces."""
    openvino, _ = _library()
    from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder
    from torch._decomp import get_decompositions
    from torch.fx.experimental.proxy_tensor import make_fx

    wide = copy.deepcopy(network, {id(buffer): buffer for buffer in network.buffers()})
    wide.place(torch.device("cpu"), torch.float32)  # OpenVINO narrows it again, in its own way

    def traced(*inputs: Tensor) -> Tensor:
        return function(wide, inputs[0].permute(0, 3, 1, 2), *inputs[1:])

    aten, arguments = torch.ops.aten, _laid_out(examples)
    # OpenVINO does not know these whole.
    in_parts: dict[Any, Any] = get_decompositions([aten.mv, aten._prelu_kernel]) | {
        aten.max_unpool2d.default: _unpooled
    }
    with _converting, torch.no_grad():
        graph = TorchFXPythonDecoder(make_fx(traced, in_parts)(*arguments))
        return openvino.convert_model(graph, example_input=arguments, input=[x.shape for x in arguments])


def _unpooled(x: Tensor, indices: Tensor, size: Sequence[int]) -> Tensor:
    places = x.new_zeros(*x.shape[:2], size[0] * size[1])
    return places.scatter(2, indices.flatten(2), x.flatten(2)).unflatten(2, size)


def compile_for(network: Network, function: Callable[..., Tensor], examples: Sequence[Tensor]) -> Function:
    """`function` takes the network, and then tensors like `examples`. Images are passed as they lie, channels last."""
    model, (_, core) = _converted(network, function, examples), _library()
    options = {
        "INFERENCE_PRECISION_HINT": _PRECISIONS[network.precision],
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_CPU_PINNING": False,  # a robot's other programs need to move between the cores too
    }
    request = core.compile_model(model, "CPU", options).create_infer_request()

    def call(*inputs: Tensor) -> Tensor:
        return torch.from_numpy(request.infer([x.numpy() for x in _laid_out(inputs)], share_inputs=True)[0])

    return call


def _laid_out(inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(tensor.contiguous() for tensor in (inputs[0].permute(0, 2, 3, 1), *inputs[1:]))
