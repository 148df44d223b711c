"""The learner's passes through the network. Each is a pure function of tensors, so that a GPU can replay it."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from tta_ros.adaptation.auto.renormalising import Renormaliser
from tta_ros.inference.masks import resized
from tta_ros.inference.parameters import adapted_logits
from tta_ros.inference.stage import Backend, Stage
from tta_ros.methods.losses import balanced_confidence, gradient
from tta_ros.models.network import Network
from tta_ros.models.statistics import Recorder


class Passes:
    """For the learner's thread."""

    def __init__(self, network: Network, backends: Sequence[Backend]) -> None:
        self.network, self.renormaliser = network, Renormaliser(network)
        self.logits = Stage("trial", partial(adapted_logits, network), backends)
        self.frozen = Stage("frozen statistics", partial(_frozen, network), backends)
        self.adapted = Stage("adapted statistics", self.renormaliser.observe, backends)
        self.teaching = Stage("teaching", partial(_slope, network, _cross_entropy), backends)
        self.sharpening = Stage("sharpening", partial(_slope, network, _doubt), backends)


def _frozen(network: Network, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    recorder = Recorder()
    return network(image, hook=recorder), recorder.moments(), recorder.products


@torch.enable_grad()
def _slope(
    network: Network, loss: Callable[[Tensor, Tensor], Tensor], image: Tensor, target: Tensor, norm_set: Tensor,
    mixing: Tensor,
) -> Tensor:  # fmt: skip
    """Of the loss, by the norm set."""
    norm_set = norm_set.detach().requires_grad_()
    logits = resized(adapted_logits(network, image, norm_set, mixing), target.shape[-2:])
    return gradient(loss(logits, target), norm_set)


def _cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return -(target * logits.log_softmax(1)).sum(1).mean()


def _doubt(logits: Tensor, visible: Tensor) -> Tensor:
    return -balanced_confidence(logits, visible)
