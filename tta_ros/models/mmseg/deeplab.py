"""DeepLabV3+ on a ResNet or ResNetV1c."""

from collections import OrderedDict
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tta_ros.models.checkpoint import Checkpoint
from tta_ros.models.mmseg.body import MmsegModel, conv_block
from tta_ros.models.weights import Weights, has, resnet_name, shape_of


class MmsegDeepLab(MmsegModel):
    def published(self, file_name: str) -> dict[str, dict[str, Any]]:
        backbone: dict[str, Any] = {"strides": (1, 2, 1, 1), "dilations": (1, 1, 2, 4), "multi_grid": None}
        rates = (1, 12, 24, 36)
        if "d16-mg124" in file_name:
            backbone = {"strides": (1, 2, 2, 1), "dilations": (1, 1, 1, 2), "multi_grid": (1, 2, 4)}
            rates = (1, 6, 12, 18)
        return {
            "backbone": {**backbone, "contract_dilation": True, "style": "pytorch"},
            "decode_head": {"dilations": rates, "align_corners": "769x769" in file_name},
        }

    def parts(
        self, checkpoint: Checkpoint, classes: int, backbone: dict[str, Any], decode_head: dict[str, Any]
    ) -> dict[str, nn.Module]:
        weights = checkpoint.weights
        return {"backbone": _ResNet(weights, **backbone), "decode_head": _Head(weights, classes, **decode_head)}


class _ResNet(nn.ModuleDict):
    def __init__(
        self, weights: Weights, strides: Any, dilations: Any, multi_grid: Any, contract_dilation: bool, style: str
    ) -> None:
        from torchvision.models import get_model

        layers = dict(list(get_model(resnet_name(weights, "backbone")).named_children())[:-2])
        if has(weights, "backbone.stem."):
            stem = [conv_block(3, 32, 3), conv_block(32, 32, 3), conv_block(32, 64, 3)]
            del layers["conv1"], layers["bn1"], layers["relu"]
            layers = {"stem": nn.Sequential(*(layer for block in stem for layer in block.children())), **layers}
        super().__init__(layers)
        next(layer for layer in self.modules() if isinstance(layer, nn.Conv2d)).stride = (2, 2)
        for number, stride, dilation in zip((1, 2, 3, 4), strides, dilations, strict=True):
            blocks: Any = self[f"layer{number}"]
            first = dilation // 2 if dilation > 1 and contract_dilation else dilation
            rates = multi_grid if multi_grid and number == 4 else [first] + [dilation] * (len(blocks) - 1)
            for index, (block, rate) in enumerate(zip(blocks, rates, strict=True)):
                _space_out(block, 1 if index else stride, rate, style)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        maps = {}
        for name, stage in self.items():
            x = maps[name] = stage(x)
        return maps["layer1"], x


def _space_out(block: Any, stride: int, dilation: int, style: str) -> None:
    spatial = block.conv2 if hasattr(block, "conv3") else block.conv1
    spatial.dilation = spatial.padding = (dilation, dilation)
    spatial.stride = (1, 1)
    (spatial if style == "pytorch" else block.conv1).stride = (stride, stride)
    if block.downsample:
        block.downsample[0].stride = (stride, stride)


class _Head(nn.Module):
    def __init__(self, weights: Weights, classes: int, dilations: Any, align_corners: bool) -> None:
        super().__init__()
        width, inputs = shape_of(weights, "decode_head.image_pool.1.conv.weight")[:2]
        fine_width, fine_inputs = shape_of(weights, "decode_head.c1_bottleneck.conv.weight")[:2]
        self.image_pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), conv_block(inputs, width))
        self.aspp_modules = nn.ModuleList(
            _separable(inputs, width, rate) if rate > 1 else conv_block(inputs, width) for rate in dilations
        )
        self.bottleneck = conv_block((len(dilations) + 1) * width, width, 3)
        self.c1_bottleneck = conv_block(fine_inputs, fine_width)
        self.sep_bottleneck = nn.Sequential(_separable(width + fine_width, width), _separable(width, width))
        self.conv_seg = nn.Conv2d(width, classes, 1)
        self._align_corners = bool(align_corners)

    def forward(self, maps: tuple[Tensor, Tensor]) -> Tensor:
        fine, x = maps
        pyramid = [self.image_pool(x).expand(-1, -1, *x.shape[2:]), *(branch(x) for branch in self.aspp_modules)]
        x = self.bottleneck(torch.cat(pyramid, dim=1))
        x = F.interpolate(x, fine.shape[2:], mode="bilinear", align_corners=self._align_corners)
        return self.conv_seg(self.sep_bottleneck(torch.cat([x, self.c1_bottleneck(fine)], dim=1)))


def _separable(inputs: int, outputs: int, dilation: int = 1) -> nn.Module:
    depthwise = conv_block(inputs, inputs, 3, dilation, groups=inputs)
    return nn.Sequential(OrderedDict(depthwise_conv=depthwise, pointwise_conv=conv_block(inputs, outputs)))
