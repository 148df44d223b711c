"""What the node can be told, as parameters or as launch arguments. The launch tools import it without PyTorch."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

from tta_ros.config import NodeSettings, Settings
from tta_ros.errors import SettingError, unknown

SPECS = {spec.name: spec for kind in (Settings, NodeSettings) for spec in fields(kind)}
PER_CAMERA = {
    "image": "This camera's topic. Empty: NAME/image.",
    **{name: f"This camera's own {name}. Empty: the shared one." for name in ("profile", "ignore_mask", "bit_depth")},
}
_TRUTH = {"true": True, "on": True, "yes": True, "1": True, "false": False, "off": False, "no": False, "0": False}


def is_for_a_camera(name: str, cameras: Collection[str]) -> bool:
    """One half may be mistyped. With both halves foreign it is another node's, from a file that they share."""
    camera, dot, setting = name.partition(".")
    return bool(dot) and (camera in cameras or setting in PER_CAMERA)


def per_camera(values: Mapping[str, Any], cameras: Collection[str]) -> dict[str, Any]:
    """Check values such as `front.profile`, and return those that are set."""
    given = {name: value for name, value in values.items() if value != ""}
    for name, value in given.items():
        camera, _, setting = name.partition(".")
        try:
            if camera not in cameras:
                raise SettingError(unknown("camera", camera, cameras) if cameras else "name the camera in `cameras`")
            if setting not in PER_CAMERA:
                raise SettingError(unknown("camera setting", setting, PER_CAMERA))
            if setting in SPECS:
                Settings(**{setting: value})
        except SettingError as error:
            raise SettingError(f"{name}: {error}") from None
    return given


def from_text(name: str, text: str, kind: type) -> Any:
    """Launch arguments are all text. Left to YAML, `off` would be false, and a model named 2024 a number."""
    try:
        return _TRUTH[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise SettingError(f"{name} must be {wanted}, not '{text}'") from None
