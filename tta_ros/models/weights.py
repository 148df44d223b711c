"""A model's tensors: loaded only if every one fits, and identified by value."""

import hashlib
from collections.abc import Iterable

from torch import Tensor, nn

from tta_ros.errors import ModelError

Weights = dict[str, Tensor]
OWN_FILE = "name a Python file whose build() returns the nn.Module (see docs/models.md)"
_RESNETS = {(2, False): 18, (6, False): 34, (6, True): 50, (23, True): 101, (36, True): 152}


def has(weights: Weights, prefix: str) -> bool:
    return any(key.startswith(prefix) for key in weights)


def without(weights: Weights, prefix: str) -> Weights:
    return {key: value for key, value in weights.items() if not key.startswith(prefix)}


def shape_of(weights: Weights, key: str) -> tuple[int, ...]:
    if key not in weights:
        raise ModelError(f"the weights do not fit the model: {key} is missing")
    return tuple(weights[key].shape)


def resnet_name(weights: Weights, prefix: str) -> str:
    blocks = {key.split(".")[2] for key in weights if key.startswith(f"{prefix}.layer3.")}
    depth = _RESNETS.get((len(blocks), f"{prefix}.layer1.0.conv3.weight" in weights))
    if depth is None:
        raise ModelError(f"the {prefix} is no standard ResNet: {OWN_FILE}")
    return f"resnet{depth}"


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
