"""DualTeacher (arXiv 2401.05362) for pixels: new classes from a few labels, without forgetting the old.

A pixel poses two questions. Which new class is it, if any? The labels and the new teacher answer that. If none, which
old class? The old teacher answers that. Kept apart, the teachers cannot contradict each other.
"""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from tta_ros.classes import IGNORE
from tta_ros.methods.losses import masked_mean
from tta_ros.training import views
from tta_ros.training.data import NOT_NEW, Frames, Framing, Labelled, NewLabels
from tta_ros.training.distributed import DistributedContext
from tta_ros.training.task import Crop, TrainingTask, cross_entropy, divergence
from tta_ros.training.trainable import TrainableModel

CONFIDENT = 0.7
OLD_WEIGHT = 4.0  # of the old teacher's loss
NEW_WEIGHT = 2.0  # of a new class's pixels, which are few
EARLIER_WEIGHT = 0.1  # of an exemplar's marked pixels, taken together
LOOKALIKE_FRAMES = 100
TEACHER_RATE = 0.01
DISTORTED = 0.5  # the share of unlabelled crops that the student sees strongly changed
AIMED = 0.7  # the share of labelled crops that are placed on a new class


class DualTeacher(TrainingTask):
    stages = 3  # the first is the burn-in

    def __init__(
        self,
        student: TrainableModel,
        old_teacher: TrainableModel | None,
        framing: Framing,
        labelled: NewLabels,
        unlabelled: Frames | None,
        world: DistributedContext,
        exemplars: Labelled | None = None,
        batch: int = 0,
    ) -> None:
        """`exemplars` show the classes of earlier phases. Their crops follow the `batch` others."""
        super().__init__(student)
        self.exemplars, self.batch, self.extra = exemplars, batch, max(1, batch // 4) if exemplars else 0
        self.framing, self.labelled, self.unlabelled, self.world = framing, labelled, unlabelled, world
        self.old_teacher = old_teacher and old_teacher.requires_grad_(False)
        self.new_teacher = copy.deepcopy(student).requires_grad_(False)
        self.old_count = labelled.first

    def begin(self) -> None:
        if self.stage == 0:
            self.start_from_lookalikes()
        elif self.stage == 1:
            self.new_teacher.load_state_dict(self.student.state_dict())

    @torch.no_grad()
    def start_from_lookalikes(self) -> None:
        """A new class takes the mean weights of the old ones that its pixels pass for, so it has less far to go."""
        layer, votes = self.student.body.classifier, []
        for rgb, label in self.labelled.spread(LOOKALIKE_FRAMES):
            frame = torch.from_numpy(views.resize(rgb, self.framing.size(rgb)))[None].to(self.world.device)
            p = self.student(frame)[0, : self.old_count].softmax(0)
            marks = torch.from_numpy(np.stack([label == 1 + new for new in range(self.labelled.class_count - 1)]))
            votes.append(F.adaptive_avg_pool2d(marks.to(p), p.shape[1:]).flatten(1) @ p.flatten(1).T)
        shares = F.normalize(self.world.sum(torch.stack(votes).sum(0)) + 1e-6, p=1)
        layer.weight[self.old_count :] = torch.tensordot(shares, layer.weight[: self.old_count], 1)
        layer.bias[self.old_count :] = shares @ layer.bias[: self.old_count] - 1

    def draw(self, place: int, random: Generator) -> Crop:
        """The teachers' view, the student's, and the label. After the burn-in, odd places are unlabelled."""
        if self.exemplars and place >= self.batch:
            rgb, label = self.exemplars.draw_any_class(random)
            rgb, label = self.framing.view(rgb, label, random, label != IGNORE)
            rgb = views.jitter(rgb, views.MILD, random)
            return rgb, rgb, label
        if place % 2 and self.stage and self.unlabelled:
            rgb, label = self.framing.view(*self.unlabelled.draw(random), random)
            return rgb, views.strong(rgb, random) if random.random() < DISTORTED else rgb, label
        rgb, label = self.labelled.draw(random)
        rgb, label = self.framing.view(rgb, label, random, label != NOT_NEW if random.random() < AIMED else None)
        rgb = views.jitter(rgb, views.MILD, random)
        return rgb, rgb, label

    def forward(self, weak: Tensor, seen: Tensor, labels: Tensor) -> Tensor:
        logits, old = self.student(seen), self.old_teacher(weak) if self.old_teacher else None
        own = len(seen) - self.extra
        loss = self.learning(logits[:own], None if old is None else old[:own], weak[:own], labels[:own])
        return (
            loss + self.remembering(logits[own:], old[own:], labels[own:]) if self.extra and old is not None else loss
        )

    def remembering(self, logits: Tensor, old: Tensor, labels: Tensor) -> Tensor:
        """An earlier class is no new one, and stays as the old teacher sees it, however few its pixels."""
        marked = self.student.upsample((labels != IGNORE)[:, None].float(), logits.shape[2:])[:, 0]
        forgetting = divergence(logits[:, : self.old_count], old)
        taken_over = -self.novelty(logits).log_softmax(1)[:, NOT_NEW]
        return OLD_WEIGHT * forgetting.mean() + EARLIER_WEIGHT * masked_mean(forgetting + taken_over, marked)

    def learning(self, logits: Tensor, old: Tensor | None, weak: Tensor, labels: Tensor) -> Tensor:
        novelty = self.student.upsample(self.novelty(logits), labels.shape[1:])
        weights = logits.new_full([self.labelled.class_count], NEW_WEIGHT)
        weights[NOT_NEW] = 1
        loss = cross_entropy(novelty, labels, weights)
        not_new = self.student.upsample((labels == NOT_NEW)[:, None].float(), logits.shape[2:])[:, 0]
        if self.stage and self.unlabelled:
            targets = self.new_targets(weak[1::2])
            not_new[1::2] = targets[:, NOT_NEW]
            loss = loss + F.cross_entropy(self.novelty(logits[1::2]), targets)
        if old is None:
            return loss
        return loss + OLD_WEIGHT * masked_mean(divergence(logits[:, : self.old_count], old), not_new)

    def novelty(self, logits: Tensor) -> Tensor:
        """Logits for NOT_NEW and for each new class."""
        return torch.cat([logits[:, : self.old_count].logsumexp(1, keepdim=True), logits[:, self.old_count :]], dim=1)

    def new_targets(self, frames: Tensor) -> Tensor:
        """A new class where the teacher is confident. Rounding to NOT_NEW as well would wipe out a half-learned one."""
        p = self.novelty(self.new_teacher(frames)).softmax(1)
        sure = p > CONFIDENT
        return torch.where(sure[:, 1:].any(1, keepdim=True), sure, p)

    @torch.no_grad()
    def after_step(self) -> None:
        torch._foreach_lerp_(list(self.new_teacher.parameters()), list(self.student.parameters()), TEACHER_RATE)
