"""From what a user names to a network."""

import copy
import logging
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import nn

from tta_ros.errors import ModelError
from tta_ros.models import deeplab, hub, layouts, own, segformer
from tta_ros.models.body import CONFIG_FILE, WEIGHTS_FILE, Body
from tta_ros.models.card import CARD_FILE, Card, read_json, with_card_file, with_hub_files
from tta_ros.models.network import Network
from tta_ros.models.weights import Weights, read_weights

STARTER = Path(__file__).parent / "starter"
PROFILE_FILE = "profile.safetensors"
_PREPROCESSOR_FILE = "preprocessor_config.json"
_WEIGHT_FILES = (WEIGHTS_FILE, "pytorch_model.bin")
_CHECKPOINTS = (".safetensors", ".pth", ".pt", ".ckpt", ".bin", ".py")


def load_network(model: str | Path | nn.Module) -> tuple[Network, Path | None]:
    """The network, and the source profile that came with it, if one did."""
    if isinstance(model, nn.Module):
        return Network(copy.deepcopy(model), Card(multiple=32)), None
    body, card, profile = read_model(str(model))
    return Network(body, card), profile


def read_model(model: str) -> tuple[Body, Card, Path | None]:
    """The library's model, its card with the classes filled in, and its own profile if it has one."""
    path = _locate(model)
    if path.name in _WEIGHT_FILES and (path.parent / CONFIG_FILE).exists():
        path = path.parent
    if path.is_file():
        body = own.OwnModel(own.build_from(path)) if path.suffix == ".py" else _build({}, read_weights(path))
        card, profile = with_card_file(body.card, path.with_suffix(f".{CARD_FILE}")), None
    else:
        weights = read_weights(_weights_in(path))
        config, preprocessor = (
            read_json(path / name) if (path / name).exists() else {} for name in (CONFIG_FILE, _PREPROCESSOR_FILE)
        )
        body = _build(config, weights)
        card = with_card_file(with_hub_files(body.card, config, preprocessor), path / CARD_FILE)
        profile = path / PROFILE_FILE if (path / PROFILE_FILE).exists() else None
    with torch.no_grad():
        count = body.cpu().float().eval()(torch.zeros(1, 3, 64, 64)).shape[1]
    return body, replace(card, classes=card.classes_for(count)), profile


def read_checkpoint(name: str) -> Weights:
    """The bare tensors of a file, a folder or a Hugging Face id."""
    path = _locate(name)
    return read_weights(path if path.is_file() else _weights_in(path))


def _weights_in(folder: Path) -> Path:
    for name in _WEIGHT_FILES:
        if (folder / name).exists():
            return folder / name
    raise ModelError(f"{folder} holds neither {' nor '.join(_WEIGHT_FILES)}: name the checkpoint file itself")


def _locate(model: str) -> Path:
    if model == "starter":
        _recommend_cityscapes()
        return STARTER
    path = Path(model).expanduser()
    if path.exists():
        return path
    if not hub.is_hub_id(model) or model.lower().endswith(_CHECKPOINTS):
        raise ModelError(f"model '{model}' is not 'starter', a file, a folder or a Hugging Face id")
    safe, pickled = _WEIGHT_FILES
    folder = hub.cached(model, pickled) or hub.locate(model, safe, PROFILE_FILE)
    return folder if (folder / safe).exists() else hub.locate(model, pickled)


@cache
def _recommend_cityscapes() -> None:
    logging.getLogger("tta_ros").warning(
        "The starter model is small and for non-commercial use. On a vehicle, a Cityscapes checkpoint such as "
        "nvidia/segformer-b0-finetuned-cityscapes-1024-1024 is the better choice."
    )


def _build(config: dict[str, Any], weights: Weights) -> Body:
    def has(prefix: str) -> bool:
        return any(key.startswith(prefix) for key in weights)

    if layouts.is_nvlabs(weights):
        weights = layouts.from_nvlabs(weights)
    if config.get("model_type") == "segformer" or has("segformer."):
        return segformer.SegFormer(config or segformer.infer_config(weights), weights)
    if "_model_class" in config or has("decoder.aspp."):
        return deeplab.SmpModel(config or deeplab.infer_smp_config(weights), weights)
    if has("classifier.0.convs."):
        return deeplab.DeepLabV3(weights)
    raise ModelError(layouts.why_not_loaded(weights))
