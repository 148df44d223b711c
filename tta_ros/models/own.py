"""A user's own network, from a Python file whose `build()` returns it."""

import importlib.util
import sys
from pathlib import Path

from torch import Tensor, nn

from tta_ros.errors import ModelError
from tta_ros.models.body import Body
from tta_ros.models.card import Card
from tta_ros.models.network import logits_of


class OwnModel(Body):
    card = Card(multiple=32)

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> Tensor:
        return logits_of(self.model(image))


def build_from(path: Path) -> nn.Module:
    """Runs the file, which may import its neighbours. A fault in its code keeps the traceback that its author needs."""
    path = path.resolve()
    spec = importlib.util.spec_from_file_location(f"own_model_{path.stem}", path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)  # dataclasses and compilers look it up
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(module)
        if not callable(getattr(module, "build", None)):
            raise ModelError(f"{path} must define build(), which returns the nn.Module with its weights loaded")
        model = module.build()
    finally:
        sys.path.remove(str(path.parent))
    if not isinstance(model, nn.Module):
        raise ModelError(f"{path}: build() must return an nn.Module, not {type(model).__name__}")
    return model
