"""HCRPL's parts (arXiv 2008.03455), for pixels. They act on batch x classes x height x width probabilities."""

import torch
from torch import Tensor

MAX_CORRECTION = 2.0  # a motorway has no riders: unclipped calibration would invent them
BINS = 64


def class_shares(p: Tensor) -> Tensor:
    return p.mean((0, 2, 3))


def calibrate(p: Tensor, source_shares: Tensor, target_shares: Tensor) -> Tensor:
    """Lift the classes that the target gets less of than the source."""
    ratio = ((source_shares + 1e-6) / (target_shares + 1e-6)).clamp(1 / MAX_CORRECTION, MAX_CORRECTION)
    return _renormalise(p * ratio[:, None, None])


def ensemble(first: Tensor, second: Tensor, temperature: float = 0.5) -> Tensor:
    """Average two views and sharpen."""
    return _renormalise(((first + second) / 2) ** (1 / temperature))


def confidence_histogram(p: Tensor) -> Tensor:
    """Classes x bins counts of each pixel's winning probability. They add up over frames."""
    counts = p.new_zeros(p.shape[1] * BINS)
    labels, bins = _binned(p)
    cells = (labels * BINS + bins).flatten()
    return counts.scatter_add(0, cells, torch.ones_like(cells, dtype=p.dtype)).view(-1, BINS)


def most_confident(p: Tensor, histogram: Tensor, portion: float) -> Tensor:
    """The pixels in the top `portion` of their own class, so that hard classes get labels too."""
    above = histogram.sum(1, keepdim=True) - histogram.cumsum(1)
    labels, bins = _binned(p)
    return (above < portion * histogram.sum(1, keepdim=True))[labels, bins]


def _binned(p: Tensor) -> tuple[Tensor, Tensor]:
    confidence, labels = p.max(1)
    return labels, (confidence * BINS).long().clamp(0, BINS - 1)


def _renormalise(p: Tensor) -> Tensor:
    return p / p.sum(1, keepdim=True)
