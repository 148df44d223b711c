"""The source profile: what the model is like on clear frames."""

import hashlib
from dataclasses import dataclass, fields
from pathlib import Path

import torch
from torch import Tensor

from tta_ros.models.network import Network
from tta_ros.storage import Stored

KIND = "profile"


@dataclass(frozen=True)
class Profile:
    style: Tensor  # the prototype of the first domain
    moments: Tensor  # 2 x channels, of every norm layer's standardised activations
    products: Tensor  # of the first norm layer's input channels
    fisher: Tensor  # 2 x channels, for scales and shifts
    class_shares: Tensor
    entropy: Tensor  # the mean over reliable pixels
    input_size: Tensor

    @property
    def fingerprint(self) -> str:
        tensors = (getattr(self, spec.name) for spec in fields(self))
        return hashlib.sha256(b"".join(tensor.cpu().numpy().tobytes() for tensor in tensors)).hexdigest()

    def save(self, path: Path, network: Network) -> None:
        arrays = {spec.name: getattr(self, spec.name).cpu().numpy() for spec in fields(self)}
        Stored(KIND, network.fingerprint, {}, arrays).write(path)

    @classmethod
    def load(cls, path: Path, network: Network) -> "Profile":
        arrays = Stored.read(path, KIND, network.fingerprint).arrays
        return cls(**{spec.name: torch.tensor(arrays[spec.name], device=network.source.device) for spec in fields(cls)})
