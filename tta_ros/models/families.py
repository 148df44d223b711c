"""Which code base a checkpoint comes from, told by its keys."""

from typing import Any

from tta_ros.errors import ModelError
from tta_ros.models import segformer, smp_models
from tta_ros.models.body import Body
from tta_ros.models.checkpoint import Checkpoint
from tta_ros.models.mmseg.deeplab import MmsegDeepLab
from tta_ros.models.mmseg.segformer import MmsegSegFormer
from tta_ros.models.nvlabs import from_nvlabs
from tta_ros.models.torchvision_models import TorchvisionModel
from tta_ros.models.vainf import VainfDeepLab
from tta_ros.models.weights import OWN_FILE, has


def build(checkpoint: Checkpoint, config: dict[str, Any], architecture: dict[str, Any]) -> Body:
    """`config` is a folder's config.json, and `architecture` the card's. Either may be empty."""
    weights = checkpoint.weights
    if "_model_class" in config and not architecture:
        return smp_models.SmpModel(config, weights)
    if has(weights, "segmentation_head."):
        return smp_models.SmpModel(smp_models.infer_config(weights, architecture), weights)
    architecture = architecture or config.get("architecture", {})
    if has(weights, "classifier.aspp."):
        return VainfDeepLab(checkpoint, architecture)
    if has(weights, "decode_head.sep_bottleneck."):
        return MmsegDeepLab(checkpoint, architecture)
    if has(weights, "decode_head.fusion_conv.") and has(weights, "backbone.layers.0.0.projection."):
        return MmsegSegFormer(checkpoint, architecture)
    if architecture:
        raise ModelError("the card gives an 'architecture', but this checkpoint's layout takes none")
    if has(weights, "backbone.patch_embed1.") and has(weights, "decode_head.linear_pred."):
        weights = from_nvlabs(weights)
    if config.get("model_type") == "segformer" or has(weights, "segformer."):
        return segformer.SegFormer(config or segformer.infer_config(weights), weights)
    heads = ("classifier.0.convs.", "classifier.4.", "classifier.low_classifier.")
    if has(weights, "backbone.") and any(has(weights, head) for head in heads):
        return TorchvisionModel(weights)
    raise ModelError(
        f"unknown checkpoint layout (keys such as {', '.join(list(weights)[:3])}). Known are those of torchvision and "
        "segmentation-models-pytorch, SegFormer from transformers, NVlabs or mmsegmentation, and DeepLabV3+ from "
        f"mmsegmentation or DeepLabV3Plus-Pytorch. For any other, {OWN_FILE}"
    )
