"""A user's own method, from one Python file."""

import runpy
from pathlib import Path

from tta_ros.errors import SettingError
from tta_ros.methods.base import Method


def load_method(path: Path) -> type[Method]:
    """Runs the file. A fault in its code keeps its traceback, which its author needs."""
    if not path.is_file():
        raise SettingError(f"there is no method file at {path}")
    found = runpy.run_path(str(path), run_name=(module := "own_method")).values()
    kinds = {
        kind for kind in found if isinstance(kind, type) and issubclass(kind, Method) and kind.__module__ == module
    }
    if len(kinds) != 1:
        raise SettingError(f"{path} must define one subclass of tta_ros.methods.base.Method, not {len(kinds)}")
    return kinds.pop()
