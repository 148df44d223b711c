"""Learning from labels, from a teacher, or from both."""

import torch
from numpy.random import Generator
from torch import Tensor

from tta_ros.training import views
from tta_ros.training.data import Frames, Framing, Labelled
from tta_ros.training.task import Crop, TrainingTask, class_weights, cross_entropy, divergence
from tta_ros.training.trainable import TrainableModel


class Supervised(TrainingTask):
    weights: Tensor | None

    def __init__(
        self,
        student: TrainableModel,
        framing: Framing,
        labelled: Labelled | None,
        unlabelled: Frames | None,
        teacher: TrainableModel | None,
    ) -> None:
        """With both kinds of frames, each fills half of a batch."""
        super().__init__(student)
        self.framing, self.sets = framing, [frames for frames in (labelled, unlabelled) if frames]
        self.teacher = teacher and teacher.requires_grad_(False)
        self.register_buffer("weights", class_weights(torch.tensor(labelled.shares).float()) if labelled else None)

    def draw(self, place: int, random: Generator) -> Crop:
        rgb, label = self.framing.view(*self.sets[place % len(self.sets)].draw(random), random)
        return views.jitter(rgb, views.MILD, random), label

    def forward(self, frames: Tensor, labels: Tensor) -> Tensor:
        logits = self.student(frames)
        loss = cross_entropy(self.student.upsample(logits, labels.shape[1:]), labels, self.weights)
        if self.teacher:
            taught = self.teacher.upsample(self.teacher(frames), logits.shape[2:])
            loss = loss + divergence(logits, taught).mean()
        return loss
