"""Playing a protocol to several segmenters. They are given pixels and nothing else."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import cv2
import numpy as np

from tta_ros.classes import Classes
from tta_ros.evaluation.metrics import class_iou, confusion, mean, mean_iou, mmseg_mean_iou, purity
from tta_ros.evaluation.protocols import EvalSample
from tta_ros.frames.drawing import overlay
from tta_ros.frames.overlap import in_background
from tta_ros.segmenter import Result, Segmenter

WINDOW = 20  # frames in each point of mIoU over time
PICTURE_WIDTH = 320
Counts = dict[str, dict[int, Any]]  # by condition and round


class Score:
    def __init__(self, segmenter: Segmenter, min_share: float) -> None:
        self.segmenter, self._min_share = segmenter, min_share
        self.pictures: dict[str, np.ndarray] = {}  # each condition's last frame
        self._counts = _no_counts()
        self._parts = {
            name: _no_counts() for name in ("network", "teacher") if segmenter.adapter.teacher_status == "on"
        }
        self._window: list[np.ndarray] = []
        self._over_time: list[float] = []
        self._conditions: list[str] = []
        self._domains: list[int] = []
        self._names: dict[int, str] = {}
        self._seconds = 0.0

    def play(self, item: EvalSample, rgb: np.ndarray, label: np.ndarray) -> None:
        if not self._domains:
            self.segmenter.warm_up((rgb.shape[1], rgb.shape[0]))
        started = time.perf_counter()
        result = self.segmenter.predict(rgb)
        predicted = time.perf_counter()
        parts = self.segmenter.components()
        started += time.perf_counter() - predicted
        self.segmenter.learn()
        self.segmenter.wait()
        self._seconds += time.perf_counter() - started
        for name, part in self._parts.items():
            part[item.condition][item.round] += confusion(
                label, parts.get(name, result.mask), len(self.segmenter.classes)
            )
        counts = confusion(label, result.mask, len(self.segmenter.classes))
        self._counts[item.condition][item.round] += counts
        self._window.append(counts)
        if len(self._window) == WINDOW:
            self._over_time.append(mean_iou(np.sum(self._window, axis=0), self._min_share))
            self._window.clear()
        self._conditions.append(item.condition)
        self._domains.append(result.domain)
        self._names[result.domain] = result.domain_name
        self.pictures[item.condition] = thumbnail(rgb, result, self.segmenter.classes)

    def summary(self) -> dict[str, Any]:
        """Every mean is over conditions and rounds, each weighing the same."""
        ious = [class_iou(counts, self._min_share) for rounds in self._counts.values() for counts in rounds.values()]
        mmseg = {c: [mmseg_mean_iou(n) for n in rounds.values()] for c, rounds in self._counts.items()}
        last = [mean_iou(np.sum(self._window, axis=0), self._min_share)] if self._window else []
        names = self.segmenter.classes.names
        return {
            **self._scores(self._counts),
            "parts": {name: self._scores(counts) for name, counts in self._parts.items()},
            "miou_mmseg": mean(value for values in mmseg.values() for value in values),
            "mmseg_by_condition_and_round": mmseg,
            "by_class": {names[c]: mean(iou[c] for iou in ious if c in iou) for c in sorted(set().union(*ious))},
            "purity": purity(self._conditions, self._domains),
            "domains": len(self._names),  # also those that were later merged or dropped
            "rollbacks": self.segmenter.guard.rollbacks,
            "learner_fault": self.segmenter.learner_fault,
            "fps": len(self._domains) / self._seconds,
            "over_time": self._over_time + last,
            "timeline": {"conditions": self._conditions, "domains": self._domains, "names": self._names},
        }

    def _scores(self, counts: Counts) -> dict[str, Any]:
        table = {c: [mean_iou(n, self._min_share) for n in rounds.values()] for c, rounds in counts.items()}
        return {
            "miou": mean(value for values in table.values() for value in values),
            "by_condition": {condition: mean(values) for condition, values in table.items()},
            "by_round": [mean(values) for values in zip(*table.values(), strict=True)],
            "by_condition_and_round": table,
        }


def _no_counts() -> Counts:
    return defaultdict(lambda: defaultdict(int))


def thumbnail(rgb: np.ndarray, result: Result, classes: Classes) -> np.ndarray:
    scale = PICTURE_WIDTH / max(rgb.shape)
    size = (max(1, round(scale * rgb.shape[1])), max(1, round(scale * rgb.shape[0])))
    small, mask = (cv2.resize(a, size, interpolation=cv2.INTER_NEAREST) for a in (rgb, result.mask))
    return overlay(small, mask, classes, result.caption)


def evaluate(scores: Mapping[str, Score], played: Iterable[EvalSample], seed: int) -> dict[str, dict[str, Any]]:
    """Each method's summary, with its change from `frozen`, which must be among them."""
    class_count = len(scores["frozen"].segmenter.classes)
    for item, rgb, label in in_background(lambda item: (item, *item.read(class_count, seed)), played):
        for score in scores.values():
            score.play(item, rgb, label)
    summaries = {method: score.summary() for method, score in scores.items()}
    frozen = summaries["frozen"]
    for summary in summaries.values():
        summary["change"] = summary["miou"] - frozen["miou"]
        summary["change_by_condition"] = {c: v - frozen["by_condition"][c] for c, v in summary["by_condition"].items()}
    return summaries
