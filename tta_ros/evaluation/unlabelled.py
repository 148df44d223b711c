"""Is it helping on this recording? Without labels, the teacher's masks stand in for them, so scores are estimates."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np

from tta_ros.classes import IGNORE
from tta_ros.errors import DataError, FrameError
from tta_ros.evaluation.metrics import confusion, mean, mean_iou
from tta_ros.evaluation.scoring import thumbnail
from tta_ros.frames.overlap import in_background, read_ahead
from tta_ros.frames.sources import Frame
from tta_ros.segmenter import Result, Segmenter

WORTH_LABELLING = 12  # frames
NEIGHBOURS = 3.0  # seconds; nearer frames show the same thing
MIN_SHARE = 1e-3  # the teacher's rarer classes are mostly its own mistakes


class Doubtful(NamedTuple):
    doubt: float
    name: str
    stamp: float
    picture: np.ndarray


class Survey:
    def __init__(self, segmenter: Segmenter, frozen: Segmenter) -> None:
        self._segmenter, self._frozen = segmenter, frozen
        self.frames: list[dict[str, Any]] = []
        self.doubtful: list[Doubtful] = []
        self.skipped: list[str] = []
        self._counts: dict[tuple[str, str], Any] = defaultdict(int)

    def play(self, frames: Iterable[Frame]) -> None:
        for frame, rgb in in_background(lambda frame: (frame, frame.try_read()), read_ahead(frames)):
            if isinstance(rgb, FrameError):
                self.skipped.append(f"{frame.name}: {rgb}")
            else:
                self._play(frame.name, rgb, (frame.stamp_ns or 0) / 1e9)
        if not self.frames:
            raise DataError("no frame could be read")

    def summary(self) -> dict[str, Any]:
        conditions = {}
        for condition in dict.fromkeys(frame["condition"] for frame in self.frames):
            frames = [frame for frame in self.frames if frame["condition"] == condition]
            errors = [frame["expected_error"] for frame in frames if not math.isnan(frame["expected_error"])]
            conditions[condition] = {
                "frames": len(frames),
                "statuses": Counter(frame["status"] for frame in frames),
                "changed": mean(frame["changed"] for frame in frames),
                "expected_error": mean(errors) if errors else math.nan,
                **{f"agreement_{when}": self._agreement(condition, when) for when in ("before", "after")},
            }
        reports = {id_: self._segmenter.adapter.report(id_)._asdict() for id_ in self._segmenter.domains}
        return {
            "teacher": self._segmenter.adapter.teacher_status,
            "by_condition": conditions,
            "domains": {id_: {"name": name, **reports[id_]} for id_, name in self._segmenter.domains.items()},
            "worth_labelling": [frame.name for frame in self.doubtful],
            "frames": self.frames,
        }

    def _play(self, name: str, rgb: np.ndarray, stamp: float) -> None:
        result, frozen = self._segmenter.predict(rgb, stamp=stamp), self._frozen(rgb, stamp=stamp).mask
        if parts := self._segmenter.components():
            for when, mask in (("before", frozen), ("after", parts["network"])):
                self._counts[result.condition, when] += confusion(parts["teacher"], mask, len(self._frozen.classes))
        self._segmenter.learn()
        changed = cv2.countNonZero(cv2.compare(result.mask, frozen, cv2.CMP_NE)) / np.sum(frozen != IGNORE)
        facts = {key: getattr(result, key) for key in ("condition", "domain", "status", "reason", "expected_error")}
        self.frames.append({"frame": name, "changed": float(changed), **facts})
        if result.status != "unusable":
            self._nominate(
                name, stamp, rgb, result, changed if math.isnan(result.expected_error) else result.expected_error
            )

    def _nominate(self, name: str, stamp: float, rgb: np.ndarray, result: Result, doubt: float) -> None:
        rivals = [other for other in self.doubtful if stamp and abs(other.stamp - stamp) < NEIGHBOURS]
        if all(doubt > other.doubt for other in rivals):
            others = [other for other in self.doubtful if all(other is not rival for rival in rivals)]
            newcomer = Doubtful(doubt, name, stamp, thumbnail(rgb, result, self._frozen.classes))
            self.doubtful = sorted([*others, newcomer], key=lambda frame: -frame.doubt)[:WORTH_LABELLING]

    def _agreement(self, condition: str, when: str) -> float:
        return mean_iou(self._counts[condition, when], MIN_SHARE) if (condition, when) in self._counts else math.nan
