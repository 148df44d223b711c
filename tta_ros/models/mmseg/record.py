"""What a checkpoint records of its training: the text of its config, and its classes."""

import ast
from typing import Any

from tta_ros.errors import ModelError
from tta_ros.models.weights import OWN_FILE


def config_of(meta: dict[str, Any]) -> dict[str, Any]:
    """The config's assignments. It is Python, so it is parsed and never run; what is no plain value becomes None."""
    try:
        statements = ast.parse(str(meta.get("cfg") or meta.get("config") or "")).body
    except (SyntaxError, ValueError):
        return {}
    config: dict[str, Any] = {}
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                config[name] = _value(value, config)
    return config


def section(config: dict[str, Any], *path: str) -> dict[str, Any]:
    for key in path:
        config = config[key] if isinstance(config.get(key), dict) else {}
    return config


def card_keys(meta: dict[str, Any], class_count: int) -> dict[str, Any]:
    """Classes and normalisation, under a card file's keys. Releases 0.x and 1.x keep them in different places."""
    config, keys = config_of(meta), {}
    dataset = section(meta, "dataset_meta") or {"classes": meta.get("CLASSES"), "palette": meta.get("PALETTE")}
    for ours, theirs in (("classes", "classes"), ("colours", "palette")):
        if not isinstance(dataset.get(theirs), list | tuple) or len(dataset[theirs]) != class_count:
            break
        keys[ours] = dataset[theirs]
    pixels = section(config, "model", "data_preprocessor") or section(config, "img_norm_cfg")
    if pixels:
        mean, std = pixels.get("mean") or [0], pixels.get("std") or [1]
        if not pixels.get("bgr_to_rgb", pixels.get("to_rgb", "img_norm_cfg" in config)):
            raise ModelError(f"this model was trained on BGR pixels. To swap the channels, {OWN_FILE}")
        keys |= {"mean": [value / 255 for value in mean], "std": [value / 255 for value in std]}
    return keys


def _value(node: ast.expr, known: dict[str, Any]) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="dict"), keywords=keywords):
            return {keyword.arg: _value(keyword.value, known) for keyword in keywords}
        case ast.Name(id=name):
            return known.get(name)
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
