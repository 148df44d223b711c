import pytest
import torch
from helpers import frames
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from tta_ros import Segmenter
from tta_ros.inference.winograd import WinogradConv, with_winograd


@given(st.integers(1, 2), st.integers(9, 21), st.integers(14, 23), st.integers(1, 4), st.booleans())
def test_it_gives_the_convolutions_values_and_gradients(batch, height, width, dilation, bias):
    torch.manual_seed(0)
    conv = nn.Conv2d(128, 130, 3, padding=dilation, dilation=dilation, bias=bias).requires_grad_(False)
    fast, x = with_winograd(conv), torch.randn(batch, 128, height, width, requires_grad=True)
    assert (type(conv), type(fast), fast.weight is conv.weight) == (nn.Conv2d, WinogradConv, True)
    assert torch.allclose(fast(x), conv(x), atol=1e-4)
    assert torch.allclose(*(torch.autograd.grad(layer(x).square().sum(), x)[0] for layer in (fast, conv)), atol=1e-3)


@pytest.mark.parametrize(
    "change",
    [{"stride": 2}, {"groups": 2}, {"padding": 0}, {"padding_mode": "reflect"}, {"kernel_size": (3, 1)},
     {"padding": (1, 2), "dilation": (1, 2)}, {"padding": 12, "dilation": 12}, {"out_channels": 19}],
)  # fmt: skip
def test_other_convolutions_stay(change):
    conv = nn.Conv2d(**{"in_channels": 128, "out_channels": 128, "kernel_size": 3, "padding": 1, **change})
    assert type(with_winograd(conv)) is nn.Conv2d


@pytest.mark.parametrize(("precision", "used"), [("float32", True), ("bfloat16", False)])
def test_openvino_serves_with_it_in_float32_alone(precision, used):
    pytest.importorskip("openvino")
    segmenter = Segmenter(method="frozen", device="cpu", input_size="256x144", precision=precision, backend="openvino")
    assert any(type(layer) is WinogradConv for layer in segmenter.adapter.predictor.fastest_network.modules()) == used
    if used:
        segmenter(frames("clear", 1)[0])
        assert segmenter.backends["network"] == "openvino"
