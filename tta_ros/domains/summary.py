"""What a person would say of a frame at a glance: blank, seen before, dark, hazy."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

BLANK_CONTRAST = 2.0  # grey levels
NEW_VIEW, CUT = 0.15, 0.6  # mean change, in units of the frame's own contrast
NEW_VIEW_SECONDS = 0.5


@dataclass(frozen=True)
class FrameSummary:
    grey: np.ndarray  # every nth pixel, unsmoothed, so that noise survives
    thumbnail: np.ndarray
    stamp: float = 0.0  # seconds, if known

    @classmethod
    def of(cls, rgb: np.ndarray, stamp: float = 0.0) -> "FrameSummary":
        size = (min(rgb.shape[1], 256), min(rgb.shape[0], 144))
        grey = cv2.cvtColor(cv2.resize(rgb, size, interpolation=cv2.INTER_NEAREST), cv2.COLOR_RGB2GRAY)
        return cls(grey, cv2.resize(grey.astype(np.float32), (32, 18), interpolation=cv2.INTER_AREA), stamp)

    @cached_property
    def blank(self) -> bool:
        """A covered or blinded camera, allowing for a light leak or a burnt-in caption."""
        return bool(np.mean(np.abs(self.thumbnail - np.median(self.thumbnail)) < BLANK_CONTRAST) > 0.9)

    def differs_from(self, other: "FrameSummary") -> bool:
        """True once the vehicle has moved on. Exposure changes and sensor noise do not count."""
        mine, theirs = ((t - t.mean()) / (t.std() + 2 * BLANK_CONTRAST) for t in (self.thumbnail, other.thumbnail))
        too_soon = 0 < abs(self.stamp - other.stamp) < NEW_VIEW_SECONDS  # then it takes an unrelated picture
        return bool(np.abs(mine - theirs).mean() > (CUT if too_soon else NEW_VIEW))

    @cached_property
    def traits(self) -> np.ndarray:
        """Brightness, contrast, the darkest tone and the grain, in grey levels."""
        grey = self.grey.astype(np.float32)
        grain = np.median(np.abs(grey - cv2.blur(grey, (3, 3)))[::3, ::3])
        return np.array([grey.mean(), grey.std(), np.percentile(grey[::3, ::3], 2), grain])


def describe(traits: np.ndarray) -> str:
    brightness, contrast, darkest, grain = traits
    if contrast < BLANK_CONTRAST:
        return "blank"
    if brightness < 70:
        return "dark"
    if grain > 0.12 * contrast:
        return "noisy"
    if contrast < 30 or (darkest > 45 and contrast < 45 and brightness < 165):
        return "hazy"
    return "bright" if brightness > 150 else "clear"
