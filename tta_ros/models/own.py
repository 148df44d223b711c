"""A user's own network, from a Python file whose `build()` returns it."""

import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from tta_ros.errors import ModelError
from tta_ros.models.body import WEIGHTS_FILE, Body
from tta_ros.models.card import Card
from tta_ros.models.network import logits_of
from tta_ros.models.replacing import trace
from tta_ros.models.weights import load_strictly

MODEL_TYPE, TRAINED_FILE = "own", "trained.py"
MULTIPLE = 32  # most networks halve their input five times at most
_TRAINED = '''"""The network of ORIGINAL, with the weights in this folder. Name this file as the model."""

from pathlib import Path

from tta_ros.models.own import retrained

ORIGINAL = Path({original!a})


def build():
    return retrained(ORIGINAL, Path(__file__).parent)
'''
_saved_here: set[Path] = set()


class OwnModel(Body):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.model, self._original = _build(path)
        self._gives_probabilities = self._ends_in_convolution = False

    def forward(self, image: Tensor) -> Tensor:
        output = logits_of(self.model(image))
        return output.float().clamp_min(1e-12).log() if self._gives_probabilities else output

    @torch.no_grad()
    def study(self, card: Card) -> None:
        """Find how it ends: in a softmax, which is undone, and in a convolution that could take more classes."""
        output = self(image := card.blank_image())
        self._gives_probabilities = bool(output.min() >= 0 and (output.sum(1) - 1).abs().max() < 1e-4)
        names = {
            layer: name for name, layer in self.model.named_modules() if isinstance(getattr(layer, "weight", 0), Tensor)
        }
        ran = [layer for layer, _ in trace(self, image, names)]
        self.classifier_names = tuple(names[layer] for layer in ran[-1:])
        ends = [layer for layer in ran if isinstance(layer, nn.Conv2d) and layer.out_channels == output.shape[1]]
        self._ends_in_convolution = len(ends) == 1 and ends[0] is ran[-1] and ends[0].groups == 1

    @property
    def classifier(self) -> Any:
        if not self.classifier_names:
            raise ModelError(f"{self._original.name} cannot be trained: it runs no layer of torch.nn that has weights")
        return super().classifier

    @property
    def classifiers(self) -> list[Any]:
        if not self._ends_in_convolution:
            raise ModelError(
                f"the classes of {self._original.name} cannot be changed: its logits do not come from one last Conv2d"
            )
        return super().classifiers

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        return {"model_type": MODEL_TYPE}

    def save(self, folder: Path, classes: Sequence[str]) -> None:
        super().save(folder, classes)
        (folder / TRAINED_FILE).write_text(_TRAINED.format(original=str(self._original)))
        _saved_here.add(folder.resolve())


def code_in(folder: Path, named: Path) -> Path:
    """A folder may come from anyone, so its code runs only if the user named the file, or this process wrote it."""
    if named.name != TRAINED_FILE and folder.resolve() not in _saved_here:
        raise ModelError(
            f"{folder} is built by Python code. To run that, name it as the model: {folder / TRAINED_FILE}"
        )
    return folder / TRAINED_FILE


def retrained(original: Path, folder: Path) -> nn.Module:
    """What a trained folder's `build()` calls. Training may have changed the number of classes."""
    if not original.is_file():
        raise ModelError(f"{original} is missing: set ORIGINAL in {folder / TRAINED_FILE} to where that file is now")
    model, weights = _build(original)[0], load_file(folder / WEIGHTS_FILE)
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Conv2d) and (bias := weights.get(f"{name}.bias")) is not None:
            layer.out_channels = len(bias)
            layer.weight = nn.Parameter(torch.empty(len(bias), *layer.weight.shape[1:]))
            layer.bias = nn.Parameter(torch.empty(len(bias)))
    load_strictly(model.float(), weights)
    return model


def _build(path: Path) -> tuple[nn.Module, Path]:
    """The network, and the user's file that defines it. A fault in that code keeps the traceback its author needs."""
    path = path.resolve()
    spec = importlib.util.spec_from_file_location(f"own_model_{path.stem}", path)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)  # dataclasses and compilers look it up
    sys.path.insert(0, str(path.parent))  # as for a script, so that it can import its neighbours
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        if not callable(getattr(module, "build", None)):
            raise ModelError(f"{path} must define build(), which returns the nn.Module with its weights loaded")
        model = module.build()
    finally:
        sys.path.remove(str(path.parent))
    if not isinstance(model, nn.Module):
        raise ModelError(f"{path}: build() must return an nn.Module, not {type(model).__name__}")
    model = model.module if isinstance(model, nn.DataParallel) else model
    return model, module.ORIGINAL if path.name == TRAINED_FILE and hasattr(module, "ORIGINAL") else path
