"""The source profile: what the model is like on clear frames."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from tta_ros.models.network import Network
from tta_ros.storage import Stored

KIND = "profile"
_ARRAYS = ("style", "moments", "products", "fisher", "class_shares", "entropy", "input_size")  # the file's keys


@dataclass(frozen=True)
class Profile:
    style: Tensor  # the prototype of the first domain
    moments: Tensor  # 2 x channels, of every norm layer's standardised activations
    products: Tensor  # of the first norm layer's input channels
    fisher: Tensor  # 2 x channels, for scales and shifts
    class_shares: Tensor
    entropy: Tensor  # the mean over reliable pixels
    input_size: Tensor
    file: Stored | None = field(default=None, repr=False)  # it may also hold a head and a namer for the teacher

    @cached_property
    def fingerprint(self) -> str:
        tensors = (getattr(self, name) for name in _ARRAYS)
        return hashlib.sha256(b"".join(tensor.cpu().numpy().tobytes() for tensor in tensors)).hexdigest()

    def stored(self, network: Network) -> Stored:
        return Stored(KIND, network.fingerprint, {}, {name: getattr(self, name).cpu().numpy() for name in _ARRAYS})

    def save(self, path: Path, network: Network) -> None:
        self.stored(network).write(path)

    @classmethod
    def load(cls, path: Path, network: Network) -> "Profile":
        file = Stored.read(path, KIND, network.fingerprint)
        return cls(
            **{name: torch.tensor(file.arrays[name], device=network.source.device) for name in _ARRAYS}, file=file
        )
