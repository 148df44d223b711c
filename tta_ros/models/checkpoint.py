"""Checkpoint files as training scripts leave them, read without running code."""

import pickle
import re
import zipfile
from collections import OrderedDict
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from tta_ros.errors import ModelError
from tta_ros.models.weights import Weights

GRAPH_SUFFIXES = {".onnx": "an ONNX graph", ".pt2": "a torch.export archive", ".engine": "a TensorRT engine"}
_GRAPH_MEMBERS = {
    "constants.pkl": "a TorchScript archive",
    "archive_format": GRAPH_SUFFIXES[".pt2"],
    "serialized_exported_program.json": GRAPH_SUFFIXES[".pt2"],
}
_WRAPPERS = ("state_dict", "model_state", "model_state_dict", "model")
_PREFIXES = re.compile(r"^(module\.|model\.|net\.)+")  # DataParallel's, and a LightningModule's attribute
_TRAINING_ONLY = re.compile(r"[^.]*(loss|criterion|metric|class_weight)")
_NUMPY_NUMBERS = ("numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar", "numpy.dtype")


class Checkpoint(NamedTuple):
    weights: Weights
    name: str
    meta: dict[str, Any]  # mmsegmentation's record of the training
    normalisation: dict[str, list[float]]  # the mean and std that a LightningModule keeps beside its network


def read_checkpoint_file(path: Path) -> Checkpoint:
    stored = _read(path)
    meta: dict[str, Any] = {}
    if isinstance(stored, dict):
        meta = stored["meta"] if isinstance(stored.get("meta"), dict) else {}
        stored = next((stored[key] for key in _WRAPPERS if isinstance(stored.get(key), dict | _Inert)), stored)
    if isinstance(stored, _Inert):
        raise _holds_objects(path)
    if not isinstance(stored, dict) or not all(isinstance(k, str) and isinstance(v, Tensor) for k, v in stored.items()):
        raise ModelError(f"{path} holds no state_dict")
    weights = {
        _PREFIXES.sub("", key.replace("_orig_mod.", "")): tensor
        for key, tensor in stored.items()
        if not _TRAINING_ONLY.match(key)
    }
    normalisation = {key: weights.pop(key).flatten().tolist() for key in weights.keys() & {"mean", "std"}}
    return Checkpoint(weights, path.name, meta, normalisation)


def _read(path: Path) -> Any:
    try:
        if kind := _graph_kind(path):
            raise ModelError(
                f"{path} is {kind}, whose layers are fixed and cannot adapt. Name the checkpoint that it was "
                "exported from, or a Python file whose build() returns that nn.Module (see docs/models.md)"
            )
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        with _objects_left_out(path):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if "not in the zipfile format" in str(error):
            raise ModelError(
                f"{path} is damaged or in the format from before PyTorch 1.6, which this PyTorch no longer reads "
                "safely. Where you trust it, load it yourself and save it again with torch.save"
            ) from error
        raise _holds_objects(path) from error
    except (SafetensorError, RuntimeError, EOFError, OSError, LookupError, ValueError, zipfile.BadZipFile) as error:
        raise ModelError(f"{path} is not a readable checkpoint: {error}") from error


def _holds_objects(path: Path) -> ModelError:
    return ModelError(
        f"{path} is damaged or holds Python objects, which could run code and are never loaded. Where you trust it, "
        "save just its state_dict, as safetensors, or load it in the build() of a Python file"
    )


def _graph_kind(path: Path) -> str | None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for member in _GRAPH_MEMBERS.keys() & {Path(name).name for name in archive.namelist()}:
                return _GRAPH_MEMBERS[member]
    return GRAPH_SUFFIXES.get(path.suffix.lower())


class _Inert:
    """Takes the place of a pickled object, whose own class is never imported or called."""

    def __init__(self, *arguments: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


class _InertDict:
    """PyTorch's unpickler sets items on plain dictionaries only."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


def _objects_left_out(path: Path) -> AbstractContextManager[Any]:
    """Scores, logs and hyperparameters lie beside the weights. Before 2.6, PyTorch cannot pass over them."""
    if torch.__version__ < "2.6":
        return nullcontext()
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else _NUMPY_NUMBERS
    return torch.serialization.safe_globals(
        [(_InertDict if name.lower().endswith("dict") else _Inert, name) for name in names]
    )
