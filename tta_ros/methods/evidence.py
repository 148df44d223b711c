"""How much does adapting help here? Judged without labels, by trials against the frozen model.

A mirror changes nothing that matters, so the pixels that it changes are the frozen model's own noise. Adaptation
that changes no more than that has nothing to repair, and can only do harm.
"""

import torch
from torch import Tensor

from tta_ros.methods.losses import entropy
from tta_ros.methods.pseudo_labels import class_shares

FINDINGS = ("changed", "noise", "information", "information_gain", "entropy_drop")
NOISE = (0.02, 0.1)  # share of pixels; more is damage, not noise
REPAIR = (1.0, 1.8)  # pixels changed, in units of the noise: from no adaptation to full
SHARPER = (0.0, 0.1)  # nats of information gained plus entropy lost: from half the strength to all
MUDDLED = (-0.05, -0.01)  # nats of information gained: from no adaptation to full
TRUST = 3  # trials


def compare(frozen: Tensor, mirrored: Tensor, adapted: Tensor) -> Tensor:
    """One trial's FINDINGS, from the logits of three passes over one frame."""
    labels = frozen.max(1).indices
    changed, noise = ((other.max(1).indices != labels).float().mean() for other in (adapted, mirrored))
    (before, doubt_before), (after, doubt_after) = _information(frozen), _information(adapted)
    return torch.stack([changed, noise, before, after - before, doubt_before - doubt_after])


def strength(findings: Tensor, trials: Tensor) -> Tensor:
    """From 0, the frozen model, to 1, given the mean findings of so many trials."""
    changed, noise, _, information_gain, entropy_drop = findings
    repair = ramp(changed / noise.clamp(*NOISE), *REPAIR)
    sharper = 0.5 + 0.5 * ramp(information_gain + entropy_drop, *SHARPER)
    return repair * sharper * ramp(information_gain, *MUDDLED) * ramp(trials, -1, TRUST)


def ramp(value: Tensor, low: float, high: float) -> Tensor:
    return ((value - low) / (high - low)).clamp(0, 1)


def _information(logits: Tensor) -> tuple[Tensor, Tensor]:
    """What the pixels tell about the class, and their entropy. A model that is sure of one class everywhere tells 0."""
    doubt = entropy(logits).mean()
    return torch.special.entr(class_shares(logits.softmax(1))).sum() - doubt, doubt
