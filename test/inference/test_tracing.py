import pytest
import torch
from helpers import tiny_model

from tta_ros.inference import openvino
from tta_ros.inference.tracing import trace
from tta_ros.models.loading import load_network

X = torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))


def in_pieces(x):
    first, rest = x.split([1, 2], dim=1)
    values, places = rest.max(1, keepdim=True)
    return (first * torch.tensor([2.0])).relu_() + values + places


def writes_into_a_corner(x):
    y = x * 2
    y[:, 0, :1] = 5
    return y + 1


@pytest.mark.parametrize("function", [tiny_model(), in_pieces])
def test_the_graph_gives_the_functions_result_for_another_input(function):
    assert trace(function, [0 * X], {})(X).equal(function(X))


def test_so_does_openvino():
    pytest.importorskip("openvino")
    compiled = openvino.compile_for(load_network(tiny_model())[0], lambda _, x: in_pieces(x), [0 * X])
    torch.testing.assert_close(compiled(X), in_pieces(X))


@pytest.mark.parametrize(
    ("function", "cause"),
    [(lambda x: x if x.sum() > 0 else -x, "depend on the values"), (writes_into_a_corner, "through a view")],
)
def test_what_a_converter_would_get_wrong_is_refused(function, cause):
    with pytest.raises(RuntimeError, match=cause):
        trace(function, [X], {})
