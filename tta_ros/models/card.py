"""What travels with a model's weights: its classes and its preprocessing."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from tta_ros.classes import IGNORE, Classes
from tta_ros.errors import ModelError, unknown

Size = tuple[int, int]  # width, height
CARD_FILE = "tta_ros.json"
SMALL = 64  # the least side that a frame is fitted to
_KEYS = ("classes", "colours", "mean", "std", "input_size", "multiple", "architecture")


@dataclass(frozen=True)
class Card:
    classes: Classes | None = None
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    input_size: Size = (1024, 544)  # frames with more pixels than this are scaled down to as many
    multiple: int = 1  # what the network needs its sides to divide by
    align_corners: bool = False  # how it was trained to enlarge its logits
    least_side: int = 1  # below which it fails
    only_size: Size | None = None  # of a network that takes no other

    def fit(self, frame: Size, chosen: Size | None) -> Size:
        """The size that the network sees: the user's choice, or the frame's shape within the model's budget."""
        if chosen is None:
            scale = min(1.0, (self.input_size[0] * self.input_size[1] / (frame[0] * frame[1])) ** 0.5)
            step = self.multiple * -(-16 // self.multiple)
            width, height = (max(SMALL, int(side * scale / step + 0.5) * step) for side in frame)
            chosen = width, height
        width, height = (-(-max(side, self.least_side) // self.multiple) * self.multiple for side in chosen)
        return self.only_size or (width, height)

    def blank_image(self) -> torch.Tensor:
        """A small one that the network takes."""
        return torch.zeros(1, 3, *self.fit((SMALL, SMALL), None)[::-1])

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


def read_card_file(path: Path) -> dict[str, Any]:
    """Its keys that have a value. A model needs no card."""
    stored = read_json(path) if path.exists() else {}
    for key in stored.keys() - _KEYS:
        raise ModelError(f"{path}: {unknown('key', key, _KEYS)}")
    stored = {key: value for key, value in stored.items() if value is not None}
    if not isinstance(stored.get("architecture", {}), dict):
        raise ModelError(
            f"""{path}: 'architecture' needs an object, as in {{"arch": "Unet", "encoder_name": "resnet34"}}"""
        )
    return stored


def write_card_file(card: Card, path: Path) -> None:
    assert card.classes
    stored: dict[str, Any] = {"classes": card.classes.names, "colours": card.classes.colours}
    stored |= {"mean": card.mean, "std": card.std}
    stored |= {"input_size": card.only_size or card.input_size, "multiple": card.multiple}
    lines = (f'  "{key}": {json.dumps(value)}' for key, value in stored.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def with_keys(card: Card, stored: dict[str, Any], origin: Path | str) -> Card:
    """The card, overridden by a card file's keys."""
    changes: dict[str, Any] = {}
    try:
        if "classes" in stored:
            changes["classes"] = _classes(stored["classes"])
        if "colours" in stored:
            changes["classes"] = _coloured(changes.get("classes", card.classes), stored["colours"])
        for key, low in (("mean", 0), ("std", 0.001)):
            if key in stored:
                changes[key] = _numbers(key, per_channel(stored[key]), 3, low, 1)
        if "input_size" in stored:
            changes["input_size"] = tuple(map(round, _numbers("input_size", stored["input_size"], 2, 32, 8192)))
        if "multiple" in stored:
            if stored["multiple"] not in range(1, 513):
                raise ValueError(f"'multiple' needs a whole number from 1 to 512, not {stored['multiple']}")
            changes["multiple"] = math.lcm(int(stored["multiple"]), card.multiple)
    except ValueError as error:
        raise ModelError(f"{origin}: {error}") from error
    return replace(card, **changes)


def per_channel(values: Any) -> Any:
    """One number stands for all three channels."""
    values = list(values) if isinstance(values, list | tuple) else [values]
    return values * 3 if len(values) == 1 else values


def are_numbers(values: Any, count: int, low: float, high: float) -> bool:
    fits = isinstance(values, list | tuple) and len(values) == count
    return fits and all(type(value) in (int, float) and low <= value <= high for value in values)


def _numbers(key: str, values: Any, count: int, low: float, high: float) -> tuple[Any, ...]:
    if not are_numbers(values, count, low, high):
        raise ValueError(f"'{key}' needs {count} numbers from {low} to {high}, not {values}")
    return tuple(values)


def _classes(names: Any) -> Classes:
    if not isinstance(names, list | tuple) or not names or not all(isinstance(name, str) for name in names):
        raise ValueError("'classes' needs a list of names")
    return Classes.named(names)


def _coloured(classes: Classes | None, colours: Any) -> Classes:
    if classes is None or not isinstance(colours, list | tuple) or len(colours) != len(classes):
        raise ValueError("'colours' needs one entry for each of 'classes'")
    colours = [_numbers("colours", rgb, 3, 0, 255) for rgb in colours]
    scale = 255 if max(map(max, colours)) <= 1 else 1  # nobody means a palette of blacks
    return replace(classes, colours=tuple(tuple(round(scale * value) for value in rgb) for rgb in colours))
