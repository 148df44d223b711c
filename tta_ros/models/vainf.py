"""DeepLabV3+ as VainF's DeepLabV3Plus-Pytorch lays it out, on a ResNet or MobileNetV2."""

import logging
import re
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tta_ros.errors import ModelError, unknown
from tta_ros.models.body import Body
from tta_ros.models.checkpoint import Checkpoint
from tta_ros.models.weights import OWN_FILE, Weights, has, load_strictly, resnet_name, shape_of

_RATES = {8: (12, 24, 36), 16: (6, 12, 18)}  # by output stride


class VainfDeepLab(Body):
    classifier_names = ("classifier.classifier.3",)

    def __init__(self, checkpoint: Checkpoint, architecture: dict[str, Any]) -> None:
        from torchvision.models.segmentation.deeplabv3 import ASPP
        from torchvision.ops import Conv2dNormActivation

        super().__init__()
        weights, self._stride = checkpoint.weights, _output_stride(checkpoint.name, architecture)
        mobile = has(weights, "backbone.low_level_features.")
        backbone = _mobilenet(self._stride) if mobile else _resnet(weights, self._stride)
        classes = shape_of(weights, "classifier.classifier.3.weight")[0]
        head = {
            "project": Conv2dNormActivation(24 if mobile else 256, 48, 1),
            "aspp": ASPP(320 if mobile else 2048, _RATES[self._stride]),
            "classifier": nn.Sequential(*Conv2dNormActivation(304, 256), nn.Conv2d(256, classes, 1)),
        }
        self.model = _Model(backbone, nn.ModuleDict(head), "low_level_features" if mobile else "layer1")
        _separate_convolutions(self.model, weights)
        load_strictly(self.model, weights)

    def forward(self, image: Tensor) -> Tensor:
        return self.model(image)

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        return {"architecture": {"output_stride": self._stride}}


class _Model(nn.Module):
    def __init__(self, backbone: nn.ModuleDict, head: nn.ModuleDict, fine_stage: str) -> None:
        super().__init__()
        self.backbone, self.classifier, self._fine_stage = backbone, head, fine_stage

    def forward(self, x: Tensor) -> Tensor:
        maps, head = {}, self.classifier
        for name, stage in self.backbone.items():
            x = maps[name] = stage(x)
        fine = head["project"](maps[self._fine_stage])
        coarse = F.interpolate(head["aspp"](x), fine.shape[2:], mode="bilinear")
        return head["classifier"](torch.cat([fine, coarse], dim=1))


class _PaddedFirst(nn.Module):
    """A MobileNetV2 block that pads its input, and so has its border pass through the first convolution too."""

    def __init__(self, block: Any, stride: int, dilation: int) -> None:
        super().__init__()
        self.conv, self._residual, self._padding = block.conv, block.use_res_connect, [dilation] * 4
        depthwise = self.conv[-3][0]
        depthwise.stride, depthwise.dilation, depthwise.padding = (stride, stride), (dilation, dilation), (0, 0)

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv(F.pad(x, self._padding))
        return x + y if self._residual else y


def _output_stride(file_name: str, architecture: dict[str, Any]) -> int:
    """Tensors cannot tell it, but the training script puts it in the file's name."""
    for key in architecture.keys() - {"output_stride"}:
        raise ModelError(f"'architecture' in the card: {unknown('key', key, ['output_stride'])}")
    named = re.search(r"_os(8|16)(?!\d)", file_name)
    if not named and not architecture:
        logging.getLogger("tta_ros").warning(
            f"{file_name} is taken to have output stride 16. "
            'Say 8 or 16 in its card, as in {"architecture": {"output_stride": 16}}.'
        )
    stride = architecture.get("output_stride", int(named[1]) if named else 16)
    if stride not in tuple(_RATES):
        raise ModelError(f"'output_stride' in the card must be 8 or 16, not {stride!r}")
    return int(stride)


def _resnet(weights: Weights, stride: int) -> nn.ModuleDict:
    from torchvision.models import get_model

    if "backbone.layer1.0.conv3.weight" not in weights or has(weights, "backbone.stage2."):
        raise ModelError(f"DeepLabV3Plus-Pytorch's models load on ResNet or MobileNetV2. For others, {OWN_FILE}")
    resnet = get_model(resnet_name(weights, "backbone"), replace_stride_with_dilation=[False, stride == 8, True])
    return nn.ModuleDict(dict(list(resnet.named_children())[:-2]))


def _mobilenet(output_stride: int) -> nn.ModuleDict:
    from torchvision.models import mobilenet_v2

    stem, *blocks, _ = mobilenet_v2().features
    stem[0].padding = (0, 0)
    layers, reached, dilation = [stem], 2, 1
    for block in blocks:
        stride = block.stride if reached < output_stride else 1
        layers.append(_PaddedFirst(block, stride, dilation))
        reached, dilation = reached * stride, dilation * block.stride // stride
    features = nn.Sequential(*layers)  # its slices keep their numbers, as the keys do
    return nn.ModuleDict({"low_level_features": features[:4], "high_level_features": features[4:]})


def _separate_convolutions(model: nn.Module, weights: Weights) -> None:
    """Wherever the checkpoint has them so, from training with --separable_conv."""
    for name, conv in list(model.named_modules()):
        if isinstance(conv, nn.Conv2d) and f"{name}.body.0.weight" in weights:
            width, bias = conv.in_channels, f"{name}.body.0.bias" in weights
            pair = nn.Sequential(
                nn.Conv2d(
                    width, width, 3, padding=conv.dilation[0], dilation=conv.dilation[0], groups=width, bias=bias
                ),
                nn.Conv2d(width, conv.out_channels, 1, bias=bias),
            )
            parent, _, child = name.rpartition(".")
            setattr(model.get_submodule(parent), child, nn.Sequential(OrderedDict(body=pair)))
