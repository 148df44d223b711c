"""What the supported model families have in common."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import nn

from tta_ros.models.card import Card

WEIGHTS_FILE, CONFIG_FILE = "model.safetensors", "config.json"


class Body(nn.Module):
    """Wraps a library's `model`. It gives the logits before their last enlargement, where losses cost far less."""

    model: Any
    classifier_names: tuple[str, ...]
    card = Card()  # what the family needs of its input

    @property
    def classifier(self) -> Any:
        """The last layer with weights."""
        return self.model.get_submodule(self.classifier_names[0])

    @property
    def classifiers(self) -> list[Any]:
        """The last convolutions, with one output for each class. Where there are several, the logits are their sum."""
        return [self.model.get_submodule(name) for name in self.classifier_names]

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        """Its config.json: what building it again takes, beyond the tensors."""
        return {}

    def save(self, folder: Path, classes: Sequence[str]) -> None:
        # Copies, since safetensors refuses tensors that share memory.
        weights = {key: value.cpu().contiguous().clone() for key, value in self.model.state_dict().items()}
        save_file(weights, folder / WEIGHTS_FILE)
        (folder / CONFIG_FILE).write_text(json.dumps(self.describe(classes), indent=2))
