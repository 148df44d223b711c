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
    classifier_name: str
    card = Card()  # what the family needs of its input

    @property
    def classifier(self) -> Any:
        """The last convolution, with one output for each class."""
        return self.model.get_submodule(self.classifier_name)

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        """The library's own config.json."""
        return {}

    def save(self, folder: Path, classes: Sequence[str]) -> None:
        weights = {key: value.cpu().contiguous() for key, value in self.model.state_dict().items()}
        save_file(weights, folder / WEIGHTS_FILE)
        (folder / CONFIG_FILE).write_text(json.dumps(self.describe(classes), indent=2))
