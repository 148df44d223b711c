"""What the loop trains on: a source of crops and labels, and their loss."""

import numpy as np
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor, nn

from tta_ros.classes import IGNORE
from tta_ros.methods.losses import masked_mean
from tta_ros.training.trainable import TrainableModel

Crop = tuple[np.ndarray, ...]


class TrainingTask(nn.Module):
    """Calling it on a batch gives the loss. Its `state_dict` is all that a run needs to resume."""

    stages = 1
    stage = 0  # the loop sets it
    extra = 0  # places that it adds to each batch

    def __init__(self, student: TrainableModel) -> None:
        super().__init__()
        self.student = student

    def begin(self) -> None:
        """Prepare a stage. After an interruption it may be called again for the same one."""

    def draw(self, place: int, random: Generator) -> Crop:
        """The arrays for one `place` in a batch. Runs on a loading thread."""
        raise NotImplementedError

    def after_step(self) -> None:
        pass


def class_weights(shares: Tensor) -> Tensor:
    """ENet's: rare classes weigh more, and at most 50 times as much."""
    return 1 / (1.02 + shares).log()


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """Zero, not NaN, for crops in which every pixel is ignored."""
    known = labels != IGNORE
    losses = F.cross_entropy(logits, labels.long(), ignore_index=IGNORE, reduction="none")
    return masked_mean(losses, known if weights is None else weights[labels.long() * known] * known)


def divergence(logits: Tensor, teachers: Tensor) -> Tensor:
    """Each pixel's Kullback-Leibler divergence from the teacher's logits."""
    return F.kl_div(logits.log_softmax(1), teachers.log_softmax(1), reduction="none", log_target=True).sum(1)
