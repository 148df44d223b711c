"""How much does adapting help here? Judged without labels, by trials against the frozen model.

A mirror changes nothing that matters, so the pixels that it changes are a model's own noise. Adaptation that changes
no more than that has nothing to repair. Adaptation that adds to the noise is inventing things.
"""

import torch
from torch import Tensor

from tta_ros.methods.losses import entropy
from tta_ros.methods.pseudo_labels import class_shares

FINDINGS = ("changed", "noise", "adapted_noise", "information", "information_gain", "entropy_drop")
NOISE = (0.02, 0.1)  # the share of pixels that can pass for noise; more is damage
TRUST = 3  # trials

# Each pair runs from no adaptation to full.
REPAIR = (1.0, 1.8)  # pixels changed, in units of the noise
STEADY = (2.0, 1.5)  # adapted noise, in units of the frozen model's
INFORMED = (-0.05, -0.01)  # nats of information gained
SHARPER = (-0.1, 0.1)  # the same plus entropy lost; it takes away half at most
# Towards a source that may not be this camera in clear weather, one of these must hold as well.
STEADIER = (0.9, 0.7)
RESCUED = (0.25, 0.35)


def compare(frozen: tuple[Tensor, Tensor], adapted: tuple[Tensor, Tensor]) -> Tensor:
    """One trial's FINDINGS, from each model's logits for a frame and for its mirror image."""
    labels = [logits.max(1).indices for logits in (frozen[0], frozen[1].flip(3), adapted[0], adapted[1].flip(3))]
    differences = [(labels[a] != labels[b]).float().mean() for a, b in ((0, 2), (0, 1), (2, 3))]
    (before, doubt_before), (after, doubt_after) = _information(frozen[0]), _information(adapted[0])
    return torch.stack([*differences, before, after - before, doubt_before - doubt_after])


def strength(findings: Tensor, trials: Tensor, *, own_source: bool) -> Tensor:
    """From 0, the frozen model, to 1, given the mean findings of so many trials."""
    changed, noise, adapted_noise, _, gain, entropy_drop = findings
    unrest, rescued = adapted_noise / noise.clamp_min(NOISE[0]), ramp(gain, *RESCUED)
    steady = torch.maximum(ramp(unrest, *(STEADY if own_source else STEADIER)), rescued)
    sharper = ramp(gain + entropy_drop, *SHARPER).clamp_min(0.5)
    repair = ramp(changed / noise.clamp(*NOISE), *REPAIR)
    return repair * steady * sharper * ramp(gain, *INFORMED) * ramp(trials, -1, TRUST)


def ramp(value: Tensor, none: float, full: float) -> Tensor:
    return ((value - none) / (full - none)).clamp(0, 1)


def _information(logits: Tensor) -> tuple[Tensor, Tensor]:
    """What the pixels tell about the class, and their entropy. A model that is sure of one class everywhere tells 0."""
    doubt = entropy(logits).mean()
    return torch.special.entr(class_shares(logits.softmax(1))).sum() - doubt, doubt
