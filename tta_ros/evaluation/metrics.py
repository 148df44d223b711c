"""Scores for masks and for domain labels."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

import numpy as np


def confusion(label: np.ndarray, mask: np.ndarray, class_count: int) -> np.ndarray:
    """Pixel counts, true class by predicted class. Ids past the last class are ignored, in either."""
    pairs = np.bincount((label.astype(np.uint16) * 256 + mask).ravel(), minlength=256 * class_count)
    return pairs[: 256 * class_count].reshape(class_count, 256)[:, :class_count].copy()


def class_iou(counts: np.ndarray, min_share: float = 0.0) -> dict[int, float]:
    """Percent, for the classes that have more than `min_share` of the labelled pixels."""
    hits, truth = counts.diagonal(), counts.sum(1)
    union = truth + counts.sum(0) - hits
    return {int(c): float(100 * hits[c] / union[c]) for c in np.flatnonzero(truth > min_share * truth.sum())}


def mean_iou(counts: np.ndarray, min_share: float = 0.0) -> float:
    return mean(class_iou(counts, min_share).values())


def mmseg_mean_iou(counts: np.ndarray) -> float:
    """As mmsegmentation takes it: a class that is predicted but absent from the labels scores 0."""
    scored = np.count_nonzero(counts.sum(0) + counts.sum(1))
    return sum(class_iou(counts).values()) / scored if scored else float("nan")


def mean(values: Iterable[float]) -> float:
    known = [value for value in values if not np.isnan(value)]
    return sum(known) / len(known) if known else float("nan")


def purity(conditions: Iterable[Hashable], domains: Iterable[int]) -> float:
    """The share of frames whose condition is the commonest in their domain."""
    members: dict[int, Counter[Hashable]] = defaultdict(Counter)
    for condition, domain in zip(conditions, domains, strict=True):
        members[domain][condition] += 1
    return sum(max(counts.values()) for counts in members.values()) / sum(c.total() for c in members.values())
