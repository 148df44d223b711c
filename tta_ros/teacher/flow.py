"""Carrying a vote from the frame that the teacher saw to the frames that follow it."""

import cv2
import numpy as np

from tta_ros.models.card import Size

SIZE = (192, 112)
MISMATCH = (0.25, 0.5)  # in units of the frame's contrast: from where the vote begins to fade to where it is gone
_PIXELS = np.dstack(np.meshgrid(*map(np.arange, SIZE))).astype(np.float32)


class Motion:
    """One camera's, from each frame to the next."""

    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._flow.setFinestScale(0)
        self._flow.setVariationalRefinementIterations(0)
        self._pictures: list[np.ndarray] = []

    @property
    def picture(self) -> np.ndarray:
        return self._pictures[-1]

    def see(self, grey: np.ndarray) -> None:
        """Exposure is taken out, and noise smoothed."""
        smooth = cv2.resize(cv2.GaussianBlur(grey.astype(np.float32), (3, 3), 0), SIZE)
        mean, deviation = (float(value.item()) for value in cv2.meanStdDev(smooth))
        self._pictures = [*self._pictures[-1:], (smooth - mean) / (deviation + 1)]

    def origins(self) -> np.ndarray:
        """Where each pixel was in the frame before."""
        before, now = (np.clip(128 + 48 * picture, 0, 255).astype(np.uint8) for picture in self._pictures)
        return _PIXELS + self._flow.calc(now, before, None)  # type: ignore[call-overload]


class Trail:
    """Leads from the present frame back to one that the teacher was shown."""

    def __init__(self, picture: np.ndarray, road_users: np.ndarray) -> None:
        self._picture = picture
        self._road_users = cv2.resize(road_users.astype(np.float32), SIZE, interpolation=cv2.INTER_NEAREST_EXACT)
        self._origins = _PIXELS

    def extend(self, origins: np.ndarray) -> None:
        self._origins = origins + _sample(self._origins - _PIXELS, origins)

    def maps(self, picture: np.ndarray, size: Size) -> np.ndarray:
        """`Vote.maps`, but for the share. Where the two frames do not match, something new has come into view."""
        mismatch = cv2.blur(cv2.absdiff(_sample(self._picture, self._origins), picture), (3, 3))
        holds = np.clip((MISMATCH[1] - mismatch) / (MISMATCH[1] - MISMATCH[0]), 0, 1)
        x, y = (axis * (2 / side) + (1 / side - 1) for axis, side in zip(cv2.split(self._origins), SIZE, strict=True))
        holds[np.maximum(np.abs(x), np.abs(y)) > 1] = 0
        planes = (x, y, cv2.erode(holds, np.ones((3, 3))), _sample(self._road_users, self._origins))
        return np.stack([cv2.resize(plane, size) for plane in planes])


def unmoved(size: Size) -> np.ndarray:
    """The maps of a vote on this very frame."""
    x, y = np.meshgrid(*((2 * np.arange(side, dtype=np.float32) + 1) / side - 1 for side in size))
    return np.stack([x, y, np.ones_like(x), np.ones_like(x)])


def _sample(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cv2.remap(values, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
