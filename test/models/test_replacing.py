import logging

import pytest
import torch
from helpers import frames, tiny_model
from timm.layers import BatchNormAct2d, GroupNormAct, LayerNorm2d
from torch import nn
from torchvision.models.convnext import LayerNorm2d as ConvNextNorm
from torchvision.ops import FrozenBatchNorm2d

from tta_ros import Segmenter
from tta_ros.models.earlier import narrow_to
from tta_ros.models.loading import load_network

IMAGE = torch.randn(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))


class Doubling(nn.BatchNorm2d):
    def forward(self, x):
        return 2 * super().forward(x)


class Attention(nn.TransformerEncoderLayer):
    def forward(self, x):
        return super().forward(x.flatten(2).mT).mT.reshape(x.shape)


def trained(norm):
    model = tiny_model(norm=norm)
    torch.manual_seed(0)
    for tensor in (*model[1].state_dict().values(), *model[4].state_dict().values()):
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    return model


@pytest.mark.parametrize(
    "norm",
    [ConvNextNorm, LayerNorm2d, BatchNormAct2d, FrozenBatchNorm2d, lambda n: GroupNormAct(n, 2, act_layer=nn.GELU)],
)
def test_subclasses_and_lookalikes_compute_the_same_and_adapt(norm, caplog):
    model = trained(norm)
    with caplog.at_level(logging.INFO, "tta_ros"):
        network, _ = load_network(model)
    assert "2 norm layers adapt, and 0 cannot." in caplog.text
    assert torch.allclose(network(IMAGE), model(IMAGE), atol=1e-4)
    model[1].weight.data *= 2
    norm_set = network.source.clone()
    norm_set[0, :8] *= 2
    assert torch.allclose(network(IMAGE, norm_set), model(IMAGE), atol=1e-4)
    segmenter = Segmenter(model, "tent")
    segmenter(frames("fog", 1)[0])
    assert segmenter.steps == 1


def test_a_layer_that_does_more_is_left_and_counted(caplog):
    model = trained(Doubling).append(nn.InstanceNorm2d(5)).append(nn.BatchNorm2d(5)).eval()
    network, _ = load_network(model)
    assert torch.allclose(network(IMAGE), model(IMAGE), atol=1e-4)
    assert "1 norm layers adapt, and 3 cannot (2 Doubling, 1 InstanceNorm2d)." in caplog.text


@torch.no_grad()
def test_pytorchs_transformer_layer_adapts():
    model = tiny_model(4).append(Attention(4, 2, 8, batch_first=True)).eval()
    network, _ = load_network(model)
    norm_set = network.source.clone()
    norm_set[1, -4:] += 1
    assert torch.allclose(network(IMAGE, norm_set), model(IMAGE) + 1, atol=1e-4)


def test_a_file_from_before_subclasses_adapted_gets_the_layers_of_then():
    model = trained(BatchNormAct2d).append(nn.BatchNorm2d(5)).eval()
    network, _ = load_network(model)
    assert not narrow_to(network, 21)
    assert narrow_to(network, 5)
    assert [(norm.name, norm.index, norm.span) for norm in network.norms] == [("7", 0, slice(0, 5))]
    assert torch.allclose(network(IMAGE, network.source + torch.tensor([[0], [1]])), model(IMAGE) + 1, atol=1e-4)
    assert dict(network.body.named_parameters()).keys() >= {"1.weight", "4.bias"}
