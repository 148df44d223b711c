"""SegFormer B0 to B5, through transformers."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tta_ros.errors import ModelError
from tta_ros.models.body import Body
from tta_ros.models.weights import Weights, refuse_misfits, without


class SegFormer(Body):
    classifier_names = ("decode_head.classifier",)

    def __init__(self, config: dict[str, Any], weights: Weights | None = None) -> None:
        """Without `weights` they are random."""
        from transformers import SegformerConfig, SegformerForSemanticSegmentation
        from transformers.utils import logging

        super().__init__()
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        family: Any = SegformerForSemanticSegmentation
        settings = SegformerConfig.from_dict({**config, "dtype": "float32", "torch_dtype": "float32"})
        self.model = family(settings) if weights is None else _load(family, settings, weights)

    def forward(self, image: Tensor) -> Tensor:
        """The library's head, reordered: projection, enlargement and fusion are linear, so fuse while small."""
        stages = self.model.segformer(image, output_hidden_states=True).hidden_states
        head = self.model.decode_head
        projections = next(head.children())  # its name differs between releases
        fusions = head.linear_fuse.weight.flatten(1).chunk(len(stages), dim=1)[::-1]
        finest, *coarser = (
            F.conv2d(stage, (fusion @ mlp.proj.weight)[..., None, None], fusion @ mlp.proj.bias)
            for stage, mlp, fusion in zip(map(_channels_last, stages), projections, fusions, strict=True)
        )
        fused = sum((F.interpolate(part, finest.shape[2:], mode="bilinear") for part in coarser), finest)
        return head.classifier(head.activation(head.batch_norm(fused)))

    def save(self, folder: Path, classes: Sequence[str]) -> None:
        """The library writes the keys that all its releases read."""
        self.model.config.id2label = dict(enumerate(classes))
        self.model.config.label2id = {name: index for index, name in enumerate(classes)}
        self.model.save_pretrained(folder)

    def take_encoder(self, weights: Weights) -> None:
        """From an ImageNet classifier such as nvidia/mit-b0."""
        encoder = without(weights, "classifier.")
        self.model.segformer = _load(type(self.model.segformer), self.model.config, encoder)


def _channels_last(features: Tensor) -> Tensor:
    return features.contiguous(memory_format=torch.channels_last)


def _load(family: Any, settings: Any, weights: Weights) -> Any:
    weights = {key: value.float() if value.is_floating_point() else value for key, value in weights.items()}
    model, report = family.from_pretrained(
        None, config=settings, state_dict=weights, output_loading_info=True, ignore_mismatched_sizes=True
    )
    misshapen = [key if isinstance(key, str) else key[0] for key in report["mismatched_keys"]]
    refuse_misfits(missing=report["missing_keys"], unexpected=report["unexpected_keys"], misshapen=misshapen)
    return model


def infer_config(weights: Weights) -> dict[str, Any]:
    """Read the size of a published variant off its tensors."""
    try:
        classes, head_width = weights["decode_head.classifier.weight"].shape[:2]
        widths = {key: value.shape[1] for key, value in weights.items() if re.match(r"decode_head.*proj.weight", key)}
        blocks = {match.groups() for key in weights if (match := re.search(r"(\d+)\.(?:blocks\.)?(\d+)\.mlp\.", key))}
    except KeyError as error:
        raise ModelError("this SegFormer checkpoint has no segmentation head") from error
    return {
        "num_labels": classes,
        "decoder_hidden_size": head_width,
        "hidden_sizes": [widths[key] for key in sorted(widths)],
        "depths": [sum(stage == str(index) for stage, _ in blocks) for index in range(len(widths))],
    }
