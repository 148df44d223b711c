"""Checkpoint files: read without running code, and loaded only if every tensor fits."""

import hashlib
import pickle
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from tta_ros.errors import ModelError

Weights = dict[str, Tensor]
_WRAPPERS = ("state_dict", "model_state", "model_state_dict", "model")


def read_weights(path: Path) -> Weights:
    stored: Any
    try:
        if path.suffix.lower() == ".safetensors":
            stored = safetensors.torch.load_file(path)
        else:
            _allow_numpy_numbers()
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ModelError(
            f"{path} is damaged or holds Python objects, which could run code and are never loaded. "
            "Where you trust it, save just its state_dict, as safetensors"
        ) from error
    except (SafetensorError, RuntimeError, EOFError, OSError, LookupError) as error:
        raise ModelError(f"{path} is not a readable checkpoint: {error}") from error
    if isinstance(stored, dict):
        stored = next((stored[key] for key in _WRAPPERS if isinstance(stored.get(key), dict)), stored)
    if not isinstance(stored, dict) or not all(isinstance(value, Tensor) for value in stored.values()):
        raise ModelError(f"{path} holds no state_dict")
    return {key.removeprefix("module.").removeprefix("_orig_mod."): value for key, value in stored.items()}


def _allow_numpy_numbers() -> None:
    """Training scripts keep their best score beside the weights. NumPy 1 and 2 name its constructor differently."""
    if torch.__version__ >= "2.6":
        scalar: Any = np.float64().__reduce__()[0]
        names = [(scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]
        torch.serialization.add_safe_globals([*names, np.dtype, *(type(np.dtype(kind)) for kind in ("f4", "f8", "i8"))])


def load_strictly(module: nn.Module, weights: Weights) -> None:
    expected = module.state_dict()
    refuse_misfits(
        missing=[key for key in expected if key not in weights],
        unexpected=[key for key in weights if key not in expected],
        misshapen=[key for key in weights if key in expected and weights[key].shape != expected[key].shape],
    )
    module.load_state_dict({**expected, **weights})


def refuse_misfits(**keys_by_fault: Iterable[str]) -> None:
    faults = []
    for fault, keys in keys_by_fault.items():
        if named := sorted(key for key in keys if not key.endswith("num_batches_tracked")):
            faults.append(f"{len(named)} {fault} ({', '.join(named[:3])}{', ...' * (len(named) > 3)})")
    if faults:
        raise ModelError(f"the weights do not fit the model: {'; '.join(faults)}")


def fingerprint(module: nn.Module) -> str:
    """Identify the weights by value alone: libraries rename and reorder their layers between releases."""
    tensors = (tensor for tensor in module.state_dict().values() if tensor.is_floating_point())
    digests = sorted(hashlib.sha256(tensor.float().cpu().contiguous().numpy().data).digest() for tensor in tensors)
    return hashlib.sha256(b"".join(digests)).hexdigest()
