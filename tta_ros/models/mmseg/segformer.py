"""SegFormer. Unlike the original's, this head normalises each stage, so transformers' model cannot hold its weights."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tta_ros.models.checkpoint import Checkpoint
from tta_ros.models.mmseg.body import MmsegModel, conv_block
from tta_ros.models.weights import Weights, shape_of

EPS = 1e-6


class MmsegSegFormer(MmsegModel):
    def published(self, file_name: str) -> dict[str, dict[str, Any]]:
        return {
            "backbone": {"num_heads": (1, 2, 5, 8), "strides": (4, 2, 2, 2)},
            "decode_head": {"align_corners": False},
        }

    def parts(
        self, checkpoint: Checkpoint, classes: int, backbone: dict[str, Any], decode_head: dict[str, Any]
    ) -> dict[str, nn.Module]:
        weights = checkpoint.weights
        return {"backbone": _Encoder(weights, **backbone), "decode_head": _Head(weights, classes, **decode_head)}


class _Encoder(nn.Module):
    """Its maps are batch x height x width x channels throughout."""

    def __init__(self, weights: Weights, num_heads: Any, strides: Any) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList()
        for stage, (heads, stride) in enumerate(zip(num_heads, strides, strict=True)):
            prefix = f"backbone.layers.{stage}"
            width, inputs, patch, _ = shape_of(weights, f"{prefix}.0.projection.weight")
            embedding = {"projection": nn.Conv2d(inputs, width, patch, stride, patch // 2), "norm": _norm(width)}
            hidden = shape_of(weights, f"{prefix}.1.0.ffn.layers.0.weight")[0]
            reduction = weights[key].shape[2] if (key := f"{prefix}.1.0.attn.sr.weight") in weights else 1
            depth = sum(key.startswith(f"{prefix}.1.") and key.endswith("norm1.weight") for key in weights)
            blocks = nn.Sequential(*(_Block(width, hidden, heads, reduction) for _ in range(depth)))
            self.layers.append(nn.ModuleList([nn.ModuleDict(embedding), blocks, _norm(width)]))

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = []
        for embedding, blocks, norm in self.layers:
            x = norm(blocks(embedding["norm"](embedding["projection"](x).movedim(1, -1)))).movedim(-1, 1)
            maps.append(x)
        return maps


class _Block(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int, reduction: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = _norm(width), _norm(width)
        self.attn = nn.ModuleDict({"attn": nn.MultiheadAttention(width, heads, batch_first=True)})
        if reduction > 1:
            self.attn.update({"sr": nn.Conv2d(width, width, reduction, reduction), "norm": _norm(width)})
        mixing = [nn.Conv2d(width, hidden, 1), nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden), nn.GELU()]
        self.ffn = nn.ModuleDict({"layers": nn.Sequential(*mixing, nn.Identity(), nn.Conv2d(hidden, width, 1))})

    def forward(self, x: Tensor) -> Tensor:
        queries = context = self.norm1(x)
        if "sr" in self.attn:
            context = self.attn["norm"](self.attn["sr"](context.movedim(-1, 1)).movedim(1, -1))
        context = context.flatten(1, 2)
        x = x + self.attn["attn"](queries.flatten(1, 2), context, context, need_weights=False)[0].reshape(x.shape)
        return x + self.ffn["layers"](self.norm2(x).movedim(-1, 1)).movedim(1, -1)


class _Head(nn.Module):
    def __init__(self, weights: Weights, classes: int, align_corners: bool) -> None:
        super().__init__()
        width, joined = shape_of(weights, "decode_head.fusion_conv.conv.weight")[:2]
        inputs = [shape_of(weights, f"decode_head.convs.{stage}.conv.weight")[1] for stage in range(joined // width)]
        self.convs = nn.ModuleList(conv_block(channels, width) for channels in inputs)
        self.fusion_conv, self.conv_seg = conv_block(joined, width), nn.Conv2d(width, classes, 1)
        self._align_corners = bool(align_corners)

    def forward(self, maps: list[Tensor]) -> Tensor:
        enlarged = [
            F.interpolate(conv(x), maps[0].shape[2:], mode="bilinear", align_corners=self._align_corners)
            for conv, x in zip(self.convs, maps, strict=True)
        ]
        return self.conv_seg(self.fusion_conv(torch.cat(enlarged, dim=1)))


def _norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, EPS)
