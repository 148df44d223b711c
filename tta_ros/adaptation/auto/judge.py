"""Choosing without labels, by agreement averaged over classes. By pixels, road and sky would outvote all else."""

import numpy as np
import torch
from torch import Tensor

from tta_ros.adaptation.auto.constants import ADVANTAGE, MARGIN, MAX_VOTE, RARE, SIGNIFICANCE, STRENGTHS, TRIAL_PERIOD
from tta_ros.models.norms import variance


def overlap(labels: Tensor, reference: Tensor, visible: Tensor, classes: int) -> Tensor:
    """For each class, its share of the pixels: in both, in `labels`, and in `reference`. These average over frames."""
    pairs = (labels * classes + reference).flatten()
    table = visible.new_zeros(classes**2).index_add_(0, pairs, visible.flatten()).view(classes, classes)
    return torch.stack([table.diagonal(), table.sum(1), table.sum(0)]).cpu() / len(pairs)


def agreement(overlaps: Tensor, shares: Tensor | None = None) -> Tensor:
    """The mIoU of each overlap, all over the same classes: losing a class must not pass for being steady.

    Those are the classes with `shares` of the pixels, or else any that a reference has.
    """
    both, ours, theirs = overlaps.unbind(1)
    weights = ((theirs.amax(0) if shares is None else shares) / RARE).clamp_max(1)
    return (weights * both / (ours + theirs - both + 1e-9)).sum(1) / (weights.sum() + 1e-9)


def choose_strength(scores: Tensor, present: float, trials: int) -> float:
    """A change must lead by the margin, and departing from the frozen network by more while trials are few."""
    handicaps = MARGIN * np.array([(each != present) + each * TRIAL_PERIOD / trials for each in STRENGTHS])
    return STRENGTHS[int(np.argmax(scores.numpy() - handicaps))]


def steadier_strength(leads: Tensor, trials: int) -> float:
    """The second judge takes the greatest strength that is steadier than the frozen network beyond doubt.

    `leads` is the mean and the mean square, over trials, of each strength's lead. One frame can favour anything.
    """
    scatter = trials * variance(leads) + (3 * MARGIN) ** 2
    convincing = leads[0] > SIGNIFICANCE * scatter.sqrt() / trials
    return max((each for each, holds in zip(STRENGTHS, convincing.tolist(), strict=True) if holds), default=0.0)


def unrest(network: tuple[Tensor, Tensor], teacher: tuple[Tensor, Tensor], visible: Tensor, classes: int) -> Tensor:
    """From each one's labels for two views of a frame: the overlap of each with itself, and of the two."""
    pairs = (network[::-1], teacher[::-1], (network[0], teacher[0]))
    return torch.stack([overlap(*pair, visible, classes) for pair in pairs])


def vote_share(unrest: Tensor) -> float:
    """The teacher counts as far as it agrees with itself better than the network does, with itself and with it.

    All is scored on the teacher's classes, and as odds, so that classes that neither knows change little.
    """
    network, teacher, both = agreement(unrest, unrest[1, 2]).logit(1e-3).tolist()
    return float(np.interp(np.exp(2 * teacher - network - both), ADVANTAGE, (0, MAX_VOTE)))
