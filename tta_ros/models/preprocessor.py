"""What transformers keeps in config.json and preprocessor_config.json. Each key is honoured or refused."""

from pathlib import Path
from typing import Any

from tta_ros.classes import CITYSCAPES
from tta_ros.errors import ModelError
from tta_ros.models.card import CARD_FILE, Card, are_numbers, per_channel, with_keys

PREPROCESSOR_FILE = "preprocessor_config.json"
_HONOURED = {
    *("do_resize", "size", "size_divisor"),
    *("do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std"),
}
_NO_MATTER = {
    *("image_processor_type", "feature_extractor_type", "processor_class", "transformers_version"),
    *("do_reduce_labels", "reduce_labels", "ignore_index", "num_labels"),  # of training labels
    *("data_format", "input_data_format", "device", "return_tensors", "disable_grouping", "do_convert_rgb"),
    *("resample", "default_to_square", "keep_aspect_ratio"),  # frames keep their shape, and shrink without aliasing
    *("crop_size", "pad_size"),  # idle without do_center_crop and do_pad, which are refused
}


def with_hub_files(
    card: Card, config: dict[str, Any], preprocessor: dict[str, Any], folder: Path, overrides: dict[str, Any]
) -> Card:
    """What `overrides`, the card file, will replace is not read: that is the way past a value that we refuse."""
    names = _class_names(config.get("id2label") or {}, folder)
    stated = {key: value for key, value in preprocessor.items() if value is not None and not key.startswith("_")}
    path = folder / PREPROCESSOR_FILE
    for key in sorted(stated.keys() - _HONOURED - _NO_MATTER):
        if stated[key] is not False:
            raise ModelError(
                f"{path}: '{key}' is a step that is not taken here. Remove it if the model does without, "
                "or take the step in a module that a Python file's build() returns"
            )
    keys: dict[str, Any] = {"classes": names} if names and not str(names[0]).startswith("LABEL_") else {}
    if stated and not {"mean", "std"} <= overrides.keys():
        keys |= _normalisation(card, stated, path)
    if "size" in stated and stated.get("do_resize", True) and "input_size" not in overrides:
        size = _size(stated["size"], path)
        # The library's default, which NVIDIA's Cityscapes checkpoints state although they were trained at 1024.
        if stated["size"] != 512 and (size != [512, 512] or len(names) != len(CITYSCAPES)):
            keys["input_size"] = size
    if stated.get("size_divisor"):
        keys["multiple"] = stated["size_divisor"]
    return with_keys(card, keys, folder)


def _class_names(labels: Any, folder: Path) -> list[str]:
    if not isinstance(labels, dict) or not all(key.isdecimal() for key in labels):
        raise ModelError(f"{folder}: 'id2label' in config.json must map class numbers to names")
    return [labels[key] for key in sorted(labels, key=int)]


def _normalisation(card: Card, stated: dict[str, Any], path: Path) -> dict[str, Any]:
    """Restated for pixels from 0 to 1."""
    factor = stated.get("rescale_factor", 1 / 255) if stated.get("do_rescale", True) else 1
    mean, std = [0, 0, 0], [1, 1, 1]
    if stated.get("do_normalize", True):
        mean, std = per_channel(stated.get("image_mean", card.mean)), per_channel(stated.get("image_std", card.std))
    if not are_numbers([factor, *std], 4, 1e-6, 255) or not are_numbers(mean, 3, 0, 255):
        raise ModelError(f"{path}: 'image_mean', 'image_std' and 'rescale_factor' need positive numbers")
    if factor == 1 and 0 < max(mean) < 1:
        raise ModelError(
            f"{path} leaves pixels unscaled, but its 'image_mean' is for pixels from 0 to 1. "
            f"Say which is meant with 'mean' and 'std' in {CARD_FILE}"
        )
    white = round(255 * factor, 6)
    return {"mean": [value / white for value in mean], "std": [value / white for value in std]}


def _size(size: Any, path: Path) -> list[Any]:
    if isinstance(size, dict):
        size = {key.removeprefix("max_"): value for key, value in size.items() if value is not None}
    match size:
        case int(side):
            return [side, side]
        case [height, width] | {"height": height, "width": width}:
            return [width, height]
        case {"shortest_edge": int(short), "longest_edge": int(long)}:
            return _size({"longest_edge": min(long, short * 16 // 9)}, path)
        case {"shortest_edge": int(short)}:
            return [short * 16 // 9, short]
        case {"longest_edge": int(long)}:
            return [long, round(long * 9 / 16)]
    raise ModelError(f"{path}: 'size' is no size: {size}")
