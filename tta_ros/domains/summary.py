"""What a person would say of a frame at a glance: blank, seen before, dark, foggy."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

WET = "wet lens"  # the namer's one key that is no condition: the log-probability of drops on the glass
BLANK_CONTRAST = 2.0  # grey levels
NEW_VIEW, CUT = 0.15, 0.6  # mean change, in units of the frame's own contrast
NEW_VIEW_SECONDS = 0.5
SHAKE = 0.15  # of a thumbnail's cell: how far a standing camera may tremble
MOVING_SHARE = 0.02  # of the cells on each side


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
        """A covered or blinded camera, allowing for a light leak or a caption, but not for a headlit road ahead."""
        flat = np.abs(self.thumbnail - np.median(self.thumbnail)) < BLANK_CONTRAST
        return bool(flat.mean() > 0.9 and flat[6:16, 8:24].mean() > 0.8)

    def change_from(self, other: "FrameSummary") -> float:
        """The mean change, in units of each frame's own contrast. Exposure and sensor noise hardly count."""
        mine, theirs = ((t - t.mean()) / (t.std() + 2 * BLANK_CONTRAST) for t in (self.thumbnail, other.thumbnail))
        return float(np.abs(mine - theirs).mean())

    def differs_from(self, other: "FrameSummary") -> bool:
        """True once the vehicle has moved on."""
        if 0 < abs(self.stamp - other.stamp) < NEW_VIEW_SECONDS:  # then it takes an unrelated picture
            return self.change_from(other) > CUT
        return self.change_from(other) > NEW_VIEW or self._passes(other)

    def _passes(self, other: "FrameSummary") -> bool:
        """On a straight road the view stays the same, but small things go by on both sides."""
        relit = np.empty(self.thumbnail.size, np.float32)
        relit[np.argsort(other.thumbnail, None)] = np.sort(self.thumbnail, None)
        change = np.abs(self.thumbnail - relit.reshape(self.thumbnail.shape))
        edges = cv2.morphologyEx(self.thumbnail, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        moved = change > BLANK_CONTRAST / 2 + 4 * np.median(change) + SHAKE * edges
        return all(side.mean() > MOVING_SHARE for side in np.hsplit(moved, 2))

    @cached_property
    def traits(self) -> np.ndarray:
        """Brightness, contrast, the darkest tone and the grain, in grey levels."""
        grey = self.grey.astype(np.float32)
        grain = np.median(np.abs(grey - cv2.blur(grey, (3, 3)))[::3, ::3])
        return np.array([grey.mean(), grey.std(), np.percentile(grey[::3, ::3], 2), grain])


def describe(traits: np.ndarray) -> str:
    """The word for a condition when there is no teacher to ask. Rain and lying snow cannot be told like this."""
    brightness, contrast, darkest, grain = traits
    if contrast < BLANK_CONTRAST:
        return "blank"
    if brightness < 70:
        return "night"
    if grain > 0.12 * contrast:
        return "noise"
    if contrast < 30 or (darkest > 45 and contrast < 45 and brightness < 165):
        return "fog"
    return "glare" if brightness > 150 else "clear"
