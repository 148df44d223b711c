"""ImageNet-C's corruptions, through the imagecorruptions library."""

from types import ModuleType
from typing import Any

import numpy as np

from tta_ros.errors import DataError, SettingError, unknown


def check_corruption(kind: str) -> None:
    if kind not in (kinds := _library().get_corruption_names("all")):
        raise SettingError(unknown("corruption", kind, kinds))


def corrupt(rgb: np.ndarray, kind: str, severity: int, seed: int) -> np.ndarray:
    """For one thread at a time: the library draws from NumPy's global generator."""
    if min(rgb.shape[:2]) < 32:
        raise DataError("corruptions need frames of at least 32x32")
    np.random.seed(seed)
    own_generator: dict[str, Any] = {"seed": seed} if kind in ("impulse_noise", "glass_blur") else {}
    return _library().corrupt(rgb, corruption_name=kind, severity=severity, **own_generator)


def _library() -> ModuleType:
    try:
        import imagecorruptions
    except ImportError as error:
        raise SettingError(f"corruptions need `pip install imagecorruptions-imaug` ({error})") from error
    return imagecorruptions
