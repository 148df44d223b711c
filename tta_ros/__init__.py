"""Semantic segmentation that adapts to fog, night, rain and glare while it runs."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tta_ros.segmenter import Result, Segmenter

__all__ = ["Result", "Segmenter"]
__version__ = "0.3.0"


def _shorten_spinning() -> None:
    """PyTorch's idle threads spin for milliseconds, on cores that others need. Call this before it loads.

    It is not done on importing this package, or the launch file would pass it on to the robot's other nodes.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "30000")


def __getattr__(name: str) -> Any:
    """Importing torch takes seconds, which `--help` and the launch file should not pay."""
    if name not in __all__:
        raise AttributeError(f"module 'tta_ros' has no attribute '{name}'")
    _shorten_spinning()
    from tta_ros import segmenter

    return getattr(segmenter, name)
