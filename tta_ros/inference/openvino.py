"""OpenVINO, on x86-64 CPUs. A domain's parameters are inputs of the compiled model, so changing them costs nothing."""

import copy
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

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


class _Traced(nn.Module):
    def __init__(self, network: Network, function: Callable[..., Tensor]) -> None:
        super().__init__()
        shared = {id(buffer): buffer for buffer in network.buffers()}
        self.network, self.function = copy.deepcopy(network, shared), function
        self.network.place(torch.device("cpu"), torch.float32)  # OpenVINO narrows it again, in its own way

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(self.network, *inputs)


def compile_for(network: Network, function: Callable[..., Tensor], examples: Sequence[Tensor]) -> Function:
    """`function` takes the network, and then tensors like `examples`. Images are passed as they lie, channels last."""
    openvino, core = _library()
    with _converting, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # of shapes that become constants, which they are
        module = _Traced(network, lambda network, pixels, *rest: function(network, pixels.permute(0, 3, 1, 2), *rest))
        arguments = _laid_out(examples)
        traced = torch.jit.trace(module.eval(), arguments, check_trace=False)
        model = openvino.convert_model(traced, example_input=arguments, input=[x.shape for x in arguments])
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
