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
from tta_ros.inference.tracing import Rewrites, trace
from tta_ros.models.network import Network

_PRECISIONS = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}
_converting = threading.Lock()  # the converter keeps global state


@cache
def _library() -> tuple[Any, Any]:
    """Importing it would report the import to its makers. Without that package it uses a stub that sends nothing."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino, openvino.Core()


def _unpooled(x: Tensor, indices: Tensor, size: Sequence[int]) -> Tensor:
    rows = (part.clone(memory_format=torch.contiguous_format).view(*x.shape[:2], -1) for part in (indices, x))
    places = x.new_zeros(*x.shape[:2], size[0] * size[1])
    return places.scatter(2, *rows).view(*x.shape[:2], *size)


_UNKNOWN_TO_OPENVINO: Rewrites = {
    torch.ops.aten.lift_fresh.default: torch.clone,
    torch.ops.aten.mv.default: lambda matrix, vector: (matrix * vector).sum(1),
    torch.ops.aten._prelu_kernel.default: lambda x, slope: torch.where(x > 0, x, slope * x),
    torch.ops.aten.max_unpool2d.default: _unpooled,
}


def _converted(network: Network, function: Callable[..., Tensor], examples: Sequence[Tensor]) -> Any:
    openvino, _ = _library()
    from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder

    wide = copy.deepcopy(network, {id(buffer): buffer for buffer in network.buffers()})
    wide.place(torch.device("cpu"), torch.float32)  # OpenVINO narrows it again, in its own way
    inputs = _laid_out(examples)
    graph = trace(lambda pixels, *rest: function(wide, pixels.permute(0, 3, 1, 2), *rest), inputs, _UNKNOWN_TO_OPENVINO)
    with _converting:
        return openvino.convert_model(
            TorchFXPythonDecoder(graph), example_input=inputs, input=[x.shape for x in inputs]
        )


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
