"""How far one camera's masks can be trusted."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from tta_ros.domains.summary import WET, FrameSummary

OK, DEGRADED, UNUSABLE = "ok", "degraded", "unusable"

REPEATS = 6  # identical frames in a row. A real sensor's noise never repeats
SATURATED, DAZZLED_SHARE = 245, 0.75
STRUCTURE = 0.3  # of a frame's contrast survives averaging. Noise keeps an eighth
FAINTEST_EDGE = 6.0  # grey levels
SHARPNESS = 0.4  # fine detail against coarse
BLOCKED_SHARE = 0.25
HIGH_ERROR = 0.35
RAISE_AFTER, CLEAR_AFTER = 3, 5  # frames
LENIENCE = 0.85  # a raised alarm stays until its measure is below this much of the limit


@dataclass
class _Alarm:
    """Raised and cleared by several frames, never by one."""

    raised: bool = False
    against: int = 0  # frames that say otherwise, less those that agree

    def update(self, level: float) -> bool:
        """`level` is 1 at the limit."""
        seen = level > (LENIENCE if self.raised else 1)
        self.against = self.against + 1 if seen != self.raised else max(0, self.against - 1)
        if self.against >= (CLEAR_AFTER if self.raised else RAISE_AFTER):
            self.raised, self.against = seen, 0
        return self.raised


class QualityMonitor:
    """Call `inspect` and then `grade` for every frame."""

    def __init__(self) -> None:
        self._summary: FrameSummary | None = None
        self._suspect: np.ndarray | None = None  # the last frame, if its summary was the same as the one before
        self._repeats = 0
        self._fault, self._usable_for = "", 0
        self._wet, self._night = 0.0, False
        self._alarms: dict[str, _Alarm] = {}

    def hear(self, evidence: Mapping[str, float]) -> None:
        """The namer's latest log-probabilities."""
        self._wet = float(np.exp(evidence.get(WET, -np.inf)))
        self._night = evidence.get("night", -np.inf) > np.log(0.5)

    def inspect(self, rgb: np.ndarray, summary: FrameSummary) -> str:
        """Why this frame is unusable, or nothing."""
        self._count_repeats(rgb, summary)
        fault = _fault(summary) or ("repeated" if self._repeats >= REPEATS else "")
        self._fault, self._usable_for = (fault, 0) if fault else (self._fault, self._usable_for + 1)
        return fault

    def grade(self, expected_error: float, late: bool) -> tuple[str, str]:
        """The status and its reason. `unusable` begins at once, and ends with the third usable frame in a row."""
        if self._summary is not None and self._usable_for:
            levels = {
                "defocused": SHARPNESS / _sharpness(self._summary),
                "wet": 2 * self._wet,
                "partly blocked": 0 if self._night else _blocked_share(self._summary) / BLOCKED_SHARE,
                "high expected error": expected_error / HIGH_ERROR,
                "late": 2.0 * late,
            }
            # A lone still is judged by itself. Being late once, as while warming up, is no fault.
            self._alarms = self._alarms or {why: _Alarm(levels[why] > 1 and why != "late") for why in levels}
            for why, level in levels.items():
                self._alarms[why].update(level)
        if self._fault and self._usable_for < RAISE_AFTER:
            return UNUSABLE, self._fault
        reasons = ", ".join(why for why, alarm in self._alarms.items() if alarm.raised)
        return DEGRADED if reasons else OK, reasons

    def _count_repeats(self, rgb: np.ndarray, summary: FrameSummary) -> None:
        """Whole frames are copied and compared only while their summaries are the same."""
        last, self._summary = self._summary, summary
        if last is None or not np.array_equal(last.grey, summary.grey):
            self._suspect, self._repeats = None, 1
        elif self._suspect is None:
            self._suspect, self._repeats = rgb.copy(), 2
        elif np.array_equal(self._suspect, rgb):
            self._repeats += 1
        else:
            self._suspect, self._repeats = rgb.copy(), 1


def _fault(summary: FrameSummary) -> str:
    contrast = cv2.meanStdDev(summary.grey)[1].item()
    if np.count_nonzero(summary.grey > SATURATED) > DAZZLED_SHARE * summary.grey.size:
        return "dazzled"
    if contrast > 12 and _coarse_contrast(summary) < STRUCTURE * contrast:  # fainter noise is a covered sensor's own
        return "noise"
    if summary.blank or _is_smooth(summary.thumbnail):
        return "dazzled" if summary.thumbnail.mean() > 200 else "covered"
    return ""


def _coarse_contrast(summary: FrameSummary) -> float:
    """Over cells of 8x8 pixels, whatever the frame's size."""
    cells = [max(1, side // 8) for side in summary.grey.shape[::-1]]
    return cv2.meanStdDev(cv2.resize(summary.grey, cells, interpolation=cv2.INTER_AREA))[1].item()


def _is_smooth(thumbnail: np.ndarray) -> bool:
    """Light comes through a hand or a cloth, but no edges."""
    return cv2.norm(cv2.Laplacian(thumbnail, cv2.CV_32F)[1:-1, 1:-1], cv2.NORM_INF) < FAINTEST_EDGE


def _sharpness(summary: FrameSummary) -> float:
    """A ratio, so that fog and darkness, which weaken all detail alike, do not count."""
    half = cv2.resize(summary.grey, (128, 72), interpolation=cv2.INTER_AREA)
    fine, coarse = (cv2.norm(cv2.Laplacian(image, cv2.CV_32F)) for image in (half, summary.thumbnail))
    contrast = cv2.norm(summary.thumbnail - summary.thumbnail.mean())  # blur can take the coarse detail too
    return (fine / 4 + 1) / (max(coarse, contrast / 2) + 1)


def _blocked_share(summary: FrameSummary) -> float:
    """The largest featureless area of one tone, unless sky, darkness or fog explains it."""
    small, around = cv2.resize(summary.grey, (64, 36), interpolation=cv2.INTER_AREA), np.ones((3, 3), np.uint8)
    flat = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, around) <= 3
    tone = int(np.convolve(np.bincount(small[flat].astype(int), minlength=256), np.ones(11), "same").argmax())
    area = cv2.dilate((flat & (small >= tone - 5) & (small <= tone + 5)).astype(np.uint8), around)
    brightness, contrast = (value.item() for value in cv2.meanStdDev(small, mask=1 - area))
    if brightness < 65 or contrast < 20:
        return 0.0
    return float(min(area.mean(), area[18:].mean()) if tone > brightness else area.mean())
