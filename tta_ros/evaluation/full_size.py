"""Full-size models with random weights, for timing without a checkpoint."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from tta_ros.models.card import CARD_FILE
from tta_ros.models.deeplab import SmpModel
from tta_ros.models.segformer import SegFormer

_SEGFORMER = {"model_type": "segformer", "num_labels": 19}
CONFIGS: dict[str, dict[str, Any]] = {
    "segformer-b0": _SEGFORMER,
    "segformer-b5": {
        **_SEGFORMER,
        "hidden_sizes": [64, 128, 320, 512],
        "depths": [3, 6, 40, 3],
        "decoder_hidden_size": 768,
    },
    "deeplabv3plus-r50": {"_model_class": "DeepLabV3Plus", "encoder_name": "resnet50", "classes": 19},
}


def write_random_model(config: dict[str, Any], folder: Path) -> None:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        body = (SegFormer if "model_type" in config else SmpModel)(config)
        for layer in body.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        with torch.no_grad():
            body.train()(torch.randn(4, 3, 64, 64))  # or activations would grow without bound, layer by layer
    folder.mkdir(parents=True, exist_ok=True)
    save_file(body.model.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / CARD_FILE).write_text(json.dumps({"input_size": [960, 544]}))
