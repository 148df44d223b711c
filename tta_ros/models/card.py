"""What travels with a model's weights: its classes and its preprocessing."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tta_ros.classes import IGNORE, Classes
from tta_ros.errors import ModelError, unknown

Size = tuple[int, int]  # width, height
CARD_FILE = "tta_ros.json"
_KEYS = ("classes", "colours", "mean", "std", "input_size")


@dataclass(frozen=True)
class Card:
    classes: Classes | None = None
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    input_size: Size = (1024, 544)  # frames with more pixels than this are scaled down to as many
    multiple: int = 1  # what the network needs its sides to divide by
    align_corners: bool = False  # how it was trained to enlarge its logits

    def fit(self, frame: Size, chosen: Size | None) -> Size:
        """The size that the network sees: the user's choice, or the frame's shape within the model's budget."""
        if chosen is None:
            scale = min(1.0, (self.input_size[0] * self.input_size[1] / (frame[0] * frame[1])) ** 0.5)
            step = max(self.multiple, 16)
            width, height = (max(64, int(side * scale / step + 0.5) * step) for side in frame)
        else:
            width, height = (-(-side // self.multiple) * self.multiple for side in chosen)
        return width, height

    def classes_for(self, count: int) -> Classes:
        """For a model with this many outputs."""
        if not 2 <= count <= IGNORE:
            raise ModelError(f"the model has {count} classes; masks hold 2 to {IGNORE}")
        if self.classes and len(self.classes) != count:
            raise ModelError(f"the model has {count} classes, but {len(self.classes)} are named")
        return self.classes or Classes.unnamed(count)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ModelError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise ModelError(f"{path} must hold a JSON object")
    return content


def with_hub_files(card: Card, config: dict[str, Any], preprocessor: dict[str, Any]) -> Card:
    """Take what transformers keeps in config.json and preprocessor_config.json."""
    names = [name for _, name in sorted(config.get("id2label", {}).items(), key=lambda item: int(item[0]))]
    if names and not names[0].startswith("LABEL_"):
        card = replace(card, classes=Classes.named(names))
    if not preprocessor.get("do_normalize", True):
        card = replace(card, mean=(0, 0, 0), std=(1, 1, 1))
    elif "image_mean" in preprocessor:
        card = replace(card, mean=tuple(preprocessor["image_mean"]), std=tuple(preprocessor["image_std"]))
    size = preprocessor.get("size", {})
    if isinstance(size, int):
        return replace(card, input_size=(size, size))
    return replace(card, input_size=(size["width"], size["height"])) if "width" in size else card


def write_card_file(card: Card, path: Path) -> None:
    assert card.classes
    values = (card.classes.names, card.classes.colours, card.mean, card.std, card.input_size)
    lines = (f'  "{key}": {json.dumps(value)}' for key, value in zip(_KEYS, values, strict=True))
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def with_card_file(card: Card, path: Path) -> Card:
    if not path.exists():
        return card
    stored = read_json(path)
    for key in stored.keys() - _KEYS:
        raise ModelError(f"{path}: {unknown('key', key, _KEYS)}")

    def numbers(key: str, values: Any, count: int, low: float, high: float) -> tuple[Any, ...]:
        fits = isinstance(values, list | tuple) and len(values) == count
        if not fits or not all(isinstance(value, int | float) and low <= value <= high for value in values):
            raise ModelError(f"{path}: '{key}' needs {count} numbers from {low} to {high}, not {values}")
        return tuple(values)

    classes = card.classes
    if "classes" in stored:
        names = stored["classes"]
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ModelError(f"{path}: 'classes' needs a list of names")
        classes = Classes.named(names)
    if "colours" in stored:
        if classes is None or not isinstance(stored["colours"], list) or len(stored["colours"]) != len(classes):
            raise ModelError(f"{path}: 'colours' needs one entry for each of 'classes'")
        classes = replace(classes, colours=tuple(numbers("colours", rgb, 3, 0, IGNORE) for rgb in stored["colours"]))
    width, height = numbers("input_size", stored.get("input_size", card.input_size), 2, 32, 8192)
    return replace(
        card,
        classes=classes,
        mean=numbers("mean", stored.get("mean", card.mean), 3, 0, 1),
        std=numbers("std", stored.get("std", card.std), 3, 0.001, 1),
        input_size=(round(width), round(height)),
    )
