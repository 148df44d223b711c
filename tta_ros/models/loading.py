"""From what a user names to a network."""

import copy
import logging
from functools import cache
from pathlib import Path
from typing import Any

from torch import jit, nn

from tta_ros.errors import ModelError
from tta_ros.models import families, hub, own
from tta_ros.models.body import CONFIG_FILE, WEIGHTS_FILE, Body
from tta_ros.models.card import CARD_FILE, Card, read_card_file, read_json, with_keys
from tta_ros.models.checkpoint import GRAPH_SUFFIXES, read_checkpoint_file
from tta_ros.models.network import Network
from tta_ros.models.preprocessor import PREPROCESSOR_FILE, with_hub_files
from tta_ros.models.probing import prepare
from tta_ros.models.weights import Weights

STARTER = Path(__file__).parent / "starter"
PROFILE_FILE = "profile.safetensors"
_WEIGHT_FILES = (WEIGHTS_FILE, "pytorch_model.bin")
_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".ckpt", ".bin", ".py", *GRAPH_SUFFIXES)


def load_network(model: str | Path | nn.Module) -> tuple[Network, Path | None]:
    """The network, and the source profile that came with it, if one did."""
    if isinstance(model, jit.ScriptModule):
        raise ModelError("a TorchScript module cannot adapt: pass the nn.Module that it was made from")
    if isinstance(model, nn.Module):
        module = copy.deepcopy(model)
        return Network(module, prepare(module, Card(multiple=own.MULTIPLE))), None
    body, card, profile = read_model(str(model))
    return Network(body, card), profile


def read_model(model: str) -> tuple[Body, Card, Path | None]:
    """The library's model, its card with the classes filled in, and its own profile if it has one."""
    path = _locate(model)
    stands_for_folder = path.name in (*_WEIGHT_FILES, own.TRAINED_FILE) and (path.parent / CONFIG_FILE).exists()
    folder = path if path.is_dir() else path.parent if stands_for_folder else None
    card_file = folder / CARD_FILE if folder else path.with_suffix(f".{CARD_FILE}")
    stated = read_card_file(card_file)
    body, card = _from_folder(folder, path, stated) if folder else _from_file(path, {}, stated)
    card = prepare(body, with_keys(card, stated, card_file))
    if isinstance(body, own.OwnModel):
        body.study(card)
    return body, card, folder / PROFILE_FILE if folder and (folder / PROFILE_FILE).exists() else None


def read_checkpoint(name: str) -> Weights:
    """The bare tensors of a file, a folder or a Hugging Face id."""
    path = _locate(name)
    return read_checkpoint_file(path if path.is_file() else _weights_in(path)).weights


def _from_file(path: Path, config: dict[str, Any], stated: dict[str, Any]) -> tuple[Body, Card]:
    if path.suffix.lower() == ".py":
        return own.OwnModel(path), Card(multiple=1 if "multiple" in stated else own.MULTIPLE)
    checkpoint = read_checkpoint_file(path)
    body = families.build(checkpoint, config, stated.get("architecture", {}))
    kept = {key: values for key, values in checkpoint.normalisation.items() if key not in stated}
    return body, with_keys(body.card, kept, path)


def _from_folder(folder: Path, named: Path, stated: dict[str, Any]) -> tuple[Body, Card]:
    config, preprocessor = (
        read_json(folder / name) if (folder / name).exists() else {} for name in (CONFIG_FILE, PREPROCESSOR_FILE)
    )
    is_own = config.get("model_type") == own.MODEL_TYPE
    body, card = _from_file(own.code_in(folder, named) if is_own else _weights_in(folder), config, stated)
    return body, with_hub_files(card, config, preprocessor, folder, stated)


def _weights_in(folder: Path) -> Path:
    for name in _WEIGHT_FILES:
        if (folder / name).exists():
            return folder / name
    raise ModelError(f"{folder} holds neither {' nor '.join(_WEIGHT_FILES)}: name the checkpoint or Python file itself")


def _locate(model: str) -> Path:
    path = Path(model).expanduser()
    if model == "starter":
        if any((path / name).exists() for name in _WEIGHT_FILES):
            _warn_once(f"The model is the folder {path.resolve()}, not the bundled one of the same name.")
            return path
        _warn_once(
            "The starter model is small and for non-commercial use. On a vehicle, a Cityscapes checkpoint such as "
            "nvidia/segformer-b0-finetuned-cityscapes-1024-1024 is the better choice."
        )
        return STARTER
    if path.exists():
        return path
    if not hub.is_hub_id(model) or model.lower().endswith(_FILE_SUFFIXES):
        raise ModelError(f"model '{model}' is not 'starter', a file, a folder or a Hugging Face id")
    safe, pickled = _WEIGHT_FILES
    folder = hub.cached(model, pickled) or hub.locate(model, safe, PROFILE_FILE)
    return folder if (folder / safe).exists() else hub.locate(model, pickled)


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("tta_ros").warning(message)
