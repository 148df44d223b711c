"""Checkpoints from other code bases: NVlabs' SegFormer is renamed to transformers' keys, and the rest are named."""

import re

from tta_ros.models.weights import Weights

# Applied in order, once stages count from 0.
_NVLABS_RENAMES = {
    r"^backbone\.patch_embed": "segformer.encoder.patch_embeddings",
    r"^backbone\.block": "segformer.encoder.block",
    r"^backbone\.norm": "segformer.encoder.layer_norm",
    r"\.norm(\d)\.": r".layer_norm_\1.",
    r"\.norm\.": ".layer_norm.",
    r"\.attn\.proj\.": ".attention.output.dense.",
    r"\.attn\.q\.": ".attn.query.",
    r"\.attn\.": ".attention.self.",
    r"\.mlp\.fc": ".mlp.dense",
    r"\.linear_fuse\.conv\.": ".linear_fuse.",
    r"\.linear_fuse\.bn\.": ".batch_norm.",
    r"\.linear_pred\.": ".classifier.",
}
_OWN_MODULE = "build the nn.Module with that code and pass it to Segmenter"
_TRAIN = "For the node, train a DeepLabV3+ on the same data with `tta-ros train --new deeplabv3plus-r50`"
# A telling prefix: whose layout it is, and the way to go.
_FOREIGN = {
    "backbone.layers.0.0.projection.": "mmsegmentation's SegFormer, which is not loaded. Take NVlabs' checkpoint of "
    f"the same size, or nvidia/segformer-b0-finetuned-cityscapes-1024-1024 (b0 to b5); or {_OWN_MODULE}",
    "decode_head.conv_seg.": f"mmsegmentation's, which is not loaded. From Python, {_OWN_MODULE}. {_TRAIN}",
    "classifier.classifier.": f"DeepLabV3Plus-Pytorch's, which is not loaded. From Python, {_OWN_MODULE}. {_TRAIN}",
}


def is_nvlabs(weights: Weights) -> bool:
    return "backbone.patch_embed1.proj.weight" in weights


def from_nvlabs(weights: Weights) -> Weights:
    renamed = {}
    for key, tensor in weights.items():
        key = re.sub(r"^(backbone\.[a-z_]+|decode_head\.linear_c)(\d)", lambda m: f"{m[1]}.{int(m[2]) - 1}", key)
        for old, new in _NVLABS_RENAMES.items():
            key = re.sub(old, new, key)
        if ".kv." in key:
            renamed[key.replace(".kv.", ".key.")], renamed[key.replace(".kv.", ".value.")] = tensor.chunk(2)
        elif not key.startswith("decode_head.conv_seg."):  # inherited there, and never run
            renamed[key] = tensor
    return renamed


def why_not_loaded(weights: Weights) -> str:
    for prefix, reason in _FOREIGN.items():
        if any(key.startswith(prefix) for key in weights):
            return f"this checkpoint's layout is {reason}"
    return (
        f"unknown checkpoint layout (keys such as {', '.join(list(weights)[:3])}). Supported: SegFormer from "
        "transformers or NVlabs, DeepLabV3 from torchvision, DeepLabV3+ from segmentation-models-pytorch. "
        "For any other, build the nn.Module yourself and pass it to Segmenter"
    )
