"""Semantic segmentation that adapts to fog, night, rain and glare while it runs."""

from typing import TYPE_CHECKING, Any

from tta_ros.threads import shorten_spinning

if TYPE_CHECKING:
    from tta_ros.segmenter import Result, Segmenter

__all__ = ["Result", "Segmenter"]
__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    """Importing torch takes seconds, which `--help` and the launch file should not pay."""
    if name not in __all__:
        raise AttributeError(f"module 'tta_ros' has no attribute '{name}'")
    shorten_spinning()
    from tta_ros import segmenter

    return getattr(segmenter, name)
