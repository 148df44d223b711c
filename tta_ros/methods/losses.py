"""Losses over batch x classes x height x width logits. Masks stand in for indexing, so shapes stay fixed."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

LOSS_SCALE = 1024


def entropy(logits: Tensor) -> Tensor:
    log_p = logits.log_softmax(1)
    return -(log_p.exp() * log_p).sum(1)


def entropy_margin(logits: Tensor) -> float:
    """Pixels below this entropy count as reliable."""
    return 0.4 * math.log(logits.shape[1])


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Zero when nothing is kept."""
    return (values * mask).sum() / mask.sum().clamp_min(1)


def reliable_entropy(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The mean entropy of the reliable pixels, and which they are."""
    entropies = entropy(logits)
    reliable = entropies < entropy_margin(logits)
    return masked_mean(entropies, reliable), reliable


def own_label_loss(logits: Tensor) -> Tensor:
    return F.cross_entropy(logits, logits.argmax(1))


def balanced_confidence(logits: Tensor, visible: Tensor | float = 1.0) -> Tensor:
    """Each class's mean confidence, weighted by the root of its share: poles count, and not just road and sky."""
    p = logits.softmax(1) * visible
    shares = p.mean((0, 2, 3)).clamp_min(1e-8)
    weights = shares.detach().sqrt()
    return (weights * p.square().mean((0, 2, 3)) / shares).sum() / weights.sum()


def gradient(loss: Tensor, parameters: Tensor) -> Tensor:
    """The loss is scaled up so that a mean over many pixels survives float16. If that overflows, the result is 0."""
    grad = torch.autograd.grad(loss * LOSS_SCALE, parameters)[0] / LOSS_SCALE
    return torch.where(grad.sum().isfinite(), grad, 0)
