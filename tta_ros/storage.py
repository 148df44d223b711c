"""The files we write for users to keep: versioned safetensors, checksummed, and tied to one model's weights."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from tta_ros.errors import StateError
from tta_ros.files import write_atomically

LATEST_FORMATS = {"state file": 2}  # any other kind is still at 1


class Stored(NamedTuple):
    kind: str
    model: str  # the fingerprint of its weights
    facts: dict[str, Any]
    arrays: dict[str, np.ndarray]
    format: int = 1

    def under(self, prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): array for name, array in self.arrays.items() if name.startswith(prefix)}

    def write(self, path: Path) -> None:
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        header = {"format": str(self.format), "kind": self.kind, "model": self.model, "facts": json.dumps(self.facts)}
        try:
            write_atomically(path, safetensors.numpy.save(arrays, {**header, "sha256": _checksum(header, arrays)}))
        except OSError as error:
            raise StateError(f"cannot write the {self.kind} {path}: {error.strerror}") from error

    @classmethod
    def read(cls, path: Path, kind: str, model: str | None = None) -> "Stored":
        if not path.is_file():
            raise StateError(f"there is no {kind} at {path}")
        try:
            with safe_open(path, "np") as file:
                header = file.metadata() or {}
                if header.get("kind") != kind:
                    raise StateError(f"{path} is not a tta_ros {kind}")
                latest = LATEST_FORMATS.get(kind, 1)
                if header.get("format") not in [str(number) for number in range(1, latest + 1)]:
                    raise StateError(f"{path} has format {header.get('format')}; this release reads up to {latest}")
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (SafetensorError, OSError, TypeError) as error:
            raise StateError(f"{path} is damaged, or is not a tta_ros {kind}: {error}") from error
        if header.pop("sha256", None) != _checksum(header, arrays):
            raise StateError(f"{path} is damaged: its checksum does not match")
        if model is not None and header["model"] != model:
            raise StateError(f"the {kind} {path} was made with another model's weights")
        return cls(kind, header["model"], json.loads(header["facts"]), arrays, int(header["format"]))


def _checksum(header: dict[str, str], arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
