"""EATA's penalty against forgetting, which `compound` borrows."""

from torch import Tensor

from tta_ros.methods.tent import Tent

STRENGTH = 0.05


def fisher_penalty(method: Tent) -> Tensor:
    """Fisher weights are scaled to a mean of 1, since their size follows the pixel count. Without any, all are 1."""
    moved = (method.norm_set - method.network.source).square()
    if method.profile:
        moved = moved * method.profile.fisher / method.profile.fisher.mean().clamp_min(1e-30)
    return STRENGTH * method.settings.fisher_penalty * moved.sum()
