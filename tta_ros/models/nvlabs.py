"""NVlabs' SegFormer, renamed to transformers' keys."""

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
