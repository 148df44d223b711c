"""From what a user names to a network."""

import copy
import logging
import re
from functools import cache
from pathlib import Path
from typing import Any

from torch import nn

from tta_ros.errors import ModelError
from tta_ros.models import deeplab, segformer
from tta_ros.models.card import CARD_FILE, Card, read_json, with_card_file, with_hub_files
from tta_ros.models.network import Network
from tta_ros.models.weights import Weights, read_weights

STARTER = Path(__file__).parent / "starter"
PROFILE_FILE = "profile.safetensors"
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_CHECKPOINTS = (".safetensors", ".pth", ".pt", ".ckpt", ".bin")


def load_network(model: str | Path | nn.Module) -> tuple[Network, Path | None]:
    """The network, and the source profile that came with it, if one did."""
    if isinstance(model, nn.Module):
        return Network(copy.deepcopy(model), Card(multiple=32)), None
    body, card, profile = read_model(str(model))
    return Network(body, card), profile


def read_model(model: str) -> tuple[nn.Module, Card, Path | None]:
    path = _locate(model)
    if path.name in _WEIGHT_FILES and (path.parent / "config.json").exists():
        path = path.parent
    if path.is_file():
        body, card = _build({}, read_weights(path))
        return body, with_card_file(card, path.with_suffix(f".{CARD_FILE}")), None
    weights = next((path / name for name in _WEIGHT_FILES if (path / name).exists()), None)
    if weights is None:
        raise ModelError(f"{path} holds neither {' nor '.join(_WEIGHT_FILES)}: name the checkpoint file itself")
    config, preprocessor = (
        read_json(path / name) if (path / name).exists() else {} for name in ("config.json", "preprocessor_config.json")
    )
    body, card = _build(config, read_weights(weights))
    card = with_card_file(with_hub_files(card, config, preprocessor), path / CARD_FILE)
    return body, card, path / PROFILE_FILE if (path / PROFILE_FILE).exists() else None


def _locate(model: str) -> Path:
    if model == "starter":
        _recommend_cityscapes()
        return STARTER
    path = Path(model).expanduser()
    if path.exists():
        return path
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", model) or model.lower().endswith(_CHECKPOINTS):
        raise ModelError(f"model '{model}' is not 'starter', a file, a folder or a Hugging Face id")
    from huggingface_hub import snapshot_download

    def download(*files: str) -> Path:
        return Path(snapshot_download(model, allow_patterns=["*.json", *files]))

    try:
        folder = download(_WEIGHT_FILES[0], PROFILE_FILE)
        return folder if (folder / _WEIGHT_FILES[0]).exists() else download(_WEIGHT_FILES[1])
    except Exception as error:  # the hub's client and its HTTP library share no base class
        reason = " ".join(str(error).split())[:200]
        raise ModelError(f"model '{model}' is no folder here, and could not be downloaded: {reason}") from error


@cache
def _recommend_cityscapes() -> None:
    logging.getLogger("tta_ros").warning(
        "The starter model is small and for non-commercial use. On a vehicle, a Cityscapes checkpoint such as "
        "nvidia/segformer-b0-finetuned-cityscapes-1024-1024 is the better choice."
    )


def _build(config: dict[str, Any], weights: Weights) -> tuple[nn.Module, Card]:
    def has(prefix: str) -> bool:
        return any(key.startswith(prefix) for key in weights)

    if config.get("model_type") == "segformer" or has("segformer."):
        return segformer.SegFormer(config or segformer.infer_config(weights), weights), Card()
    if "_model_class" in config or has("decoder.aspp."):
        body = deeplab.SmpModel(config or deeplab.infer_smp_config(weights), weights)
        return body, Card(multiple=body.model.encoder.output_stride, align_corners=True)
    if has("classifier.0.convs."):
        return deeplab.DeepLabV3(weights), Card()
    raise ModelError(
        f"unknown checkpoint layout (keys such as {', '.join(list(weights)[:3])}). Supported: SegFormer from "
        "transformers, DeepLabV3 from torchvision, DeepLabV3+ from segmentation-models-pytorch. "
        "For any other, build the nn.Module yourself and pass it to Segmenter"
    )
