"""What the segmenter keeps for each camera."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from tta_ros.classes import IGNORE
from tta_ros.domains.matcher import CameraTrack
from tta_ros.domains.summary import FrameSummary
from tta_ros.errors import FrameError, SettingError, unknown
from tta_ros.frames.folders import read_image
from tta_ros.models.card import Size
from tta_ros.quality import QualityMonitor

OWN_SETTINGS = ("profile", "ignore_mask")
SHAPE_TOLERANCE = 0.03  # of the aspect ratio
STYLE_SECONDS = 0.09  # so a 10 Hz camera has each frame's measured
SAME_LOOK = (0.05, 0.1)  # how far each trait may move: as a share, and in grey levels


class _Fitted(NamedTuple):
    ignored: np.ndarray
    box: tuple[slice, slice]  # that holds all ignored pixels
    origins: np.ndarray  # for each pixel in the box, the x and y of a visible one


class IgnoreMask:
    """The part of a camera's picture that shows the vehicle itself."""

    def __init__(self, path: str) -> None:
        try:
            picture = read_image(Path(path).expanduser(), alone=True).max(axis=2)
        except FrameError as error:
            raise SettingError(f"the ignore_mask {path} cannot be read: {error}") from error
        self._path, self._white = path, picture > picture.max() / 2  # so that a mask of 0 and 1 works too
        if not 0 < self._white.mean() < 0.9:
            share = f"{self._white.mean():.0%} white"
            raise SettingError(f"the ignore_mask {path} is {share}: paint the vehicle white, and all else black")
        self._fit = lru_cache(2)(self._fitted_to)

    def conceal(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The frame with the scene mirrored over the vehicle, so that nothing downstream sees it; and where it was."""
        ignored, box, origins = self._fit((rgb.shape[1], rgb.shape[0]))
        concealed = np.array(rgb, order="C")
        concealed[box] = cv2.remap(concealed, origins, None, cv2.INTER_NEAREST)
        return concealed, ignored

    def conceal_pair(self, pair: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """A frame and its labels, which may be of another size."""
        rgb, ignored = self.conceal(pair[0])
        labels = cv2.resize(pair[1], ignored.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return rgb, np.where(ignored, np.uint8(IGNORE), labels)

    def _fitted_to(self, size: Size) -> _Fitted:
        height, width = self._white.shape
        if abs(size[0] * height / (size[1] * width) - 1) > SHAPE_TOLERANCE:
            raise FrameError(f"the frame is {size[0]}x{size[1]}, another shape than {self._path}'s {width}x{height}")
        ignored = cv2.resize(self._white.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        _, nearest = cv2.distanceTransformWithLabels(ignored, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
        left, top, wide, high = cv2.boundingRect(ignored) if ignored.any() else (0, 0, 1, 1)
        box = (slice(top, top + high), slice(left, left + wide))
        edge = np.argwhere(ignored == 0)[nearest[box] - 1]  # labels count the visible pixels in reading order
        mirrored = (2 * edge - np.moveaxis(np.mgrid[box], 0, -1)).clip(0, np.array(ignored.shape) - 1)
        origins = np.where(ignored[mirrored[..., 0], mirrored[..., 1], None] > 0, edge, mirrored)
        return _Fitted(ignored > 0, box, np.ascontiguousarray(origins[..., ::-1], np.int16))


@dataclass
class CameraState:
    track: CameraTrack
    ignore_mask: IgnoreMask | None
    quality: QualityMonitor = field(default_factory=QualityMonitor)
    _measured: tuple[FrameSummary, np.ndarray] | None = None

    def style_of(self, summary: FrameSummary, measure: Callable[[], np.ndarray]) -> np.ndarray:
        """Weather is slower than video: the last style stands for a moment, while the picture looks the same."""
        if self._measured and not self.track.outlier:
            seen, style = self._measured
            if 0 < summary.stamp - seen.stamp < STYLE_SECONDS and np.allclose(summary.traits, seen.traits, *SAME_LOOK):
                return style
        self._measured = summary, measure()
        return self._measured[1]


def take_own_settings(settings: dict[str, Any]) -> Mapping[str, dict[str, str]]:
    """Remove keywords such as `front.profile`, and return them by setting and camera."""
    own: dict[str, dict[str, str]] = {name: {} for name in OWN_SETTINGS}
    for key in [key for key in settings if "." in key]:
        (camera, _, name), value = key.rpartition("."), settings.pop(key)
        if name not in own:
            raise SettingError(unknown("camera setting", name, OWN_SETTINGS))
        if value:
            own[name][camera] = str(value)
    return own
