"""HCRPL (arXiv 2008.03455) for pixels: self-training that rescues the classes a model under-predicts."""

import copy
from functools import reduce
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from tta_ros.classes import IGNORE
from tta_ros.config import SelfTraining
from tta_ros.frames.datasets import Sample
from tta_ros.frames.folders import write_png
from tta_ros.methods import pseudo_labels
from tta_ros.training import views
from tta_ros.training.data import Frames, Framing, Labelled
from tta_ros.training.distributed import DistributedContext
from tta_ros.training.task import Crop, TrainingTask, class_weights, cross_entropy, divergence
from tta_ros.training.teacher_labels import TeacherLabels
from tta_ros.training.trainable import TrainableModel

MEMORY = 0.95  # of a frame's earlier predictions
SECOND_ZOOM = 1.25
ANCHOR_WEIGHT = 4.0
RELEASE = 0.9  # of that hold, under a teacher that is fully trusted


def portion(round_: int) -> float:
    """Of each class's pixels, the most confident that become labels."""
    return min(0.1 + 0.05 * round_, 0.9)


class Hcrpl(TrainingTask):
    source_shares: Tensor

    def __init__(
        self, student: TrainableModel, framing: Framing, target: Frames, source: Labelled | None,
        settings: SelfTraining, folder: Path, world: DistributedContext, taught: TeacherLabels | None = None,
    ) -> None:  # fmt: skip
        super().__init__(student)
        self.framing, self.target, self.source, self.settings = framing, target, source, settings
        self.folder, self.world, self.stages = folder, world, settings.rounds
        self.taught, self.trust = taught, taught.trust if taught else 0.0
        count = len(student.classes)
        samples = [Sample(sample.image, folder / f"{index}.png") for index, sample in enumerate(target.samples)]
        self.pseudo_labelled = Labelled(samples, count)
        shares = source.shares if source else np.full(count, 1 / count)
        # Without a source to hold it, a model that learns its own labels loses its thin classes.
        self.anchor = None if source else copy.deepcopy(student).requires_grad_(False)
        self.register_buffer("source_shares", torch.tensor(shares, dtype=torch.float32))
        folder.mkdir(parents=True, exist_ok=True)

    @torch.no_grad()
    def begin(self) -> None:
        """Label every frame. Each pass needs a total from the one before, and leaves its maps on disk."""
        if self.taught and self.trust == 1:  # every crop takes the teacher's labels
            self.source_shares.copy_(self.source_shares if self.source else self.taught.shares)
            return
        shares = self.world.sum(reduce(torch.add, (self._predict(index, rgb) for index, (rgb, _) in self._frames())))
        shares /= shares.sum()
        if not self.source and self.stage == 0:
            # The best guess left: calibration then keeps hard classes from fading.
            self.source_shares.copy_(torch.lerp(shares, self.taught.shares, self.trust) if self.taught else shares)
        histogram = self.world.sum(
            reduce(torch.add, (self._refine(index, shares) for index in range(len(self.target))))
        )
        for index, (rgb, _) in self._frames():
            p = self.student.upsample(self._load(f"{index}.{self.stage % 2}"), rgb.shape[:2])
            p /= p.sum(1, keepdim=True)
            kept = pseudo_labels.most_confident(p, histogram, portion(self.stage))
            write_png(self.folder / f"{index}.png", torch.where(kept, p.max(1).indices, IGNORE)[0].byte().cpu().numpy())

    def draw(self, place: int, random: Generator) -> Crop:
        """Of four places, one is the target's. Three are the source's, two of them under the target's light."""
        labelled = self.taught.frames if self.taught and random.random() < self.trust else self.pseudo_labelled
        rgb, label = self.framing.view(*labelled.draw(random), random)
        if not self.source or place % 4 == 1:
            return views.strong(rgb, random), label
        light = rgb
        rgb, label = self.framing.view(*self.source.draw(random), random)
        return views.relight(rgb, light, random) if place % 2 == 0 else views.jitter(rgb, views.MILD, random), label

    def forward(self, frames: Tensor, labels: Tensor) -> Tensor:
        logits = self.student(frames)
        loss = cross_entropy(self.student.upsample(logits, labels.shape[1:]), labels, class_weights(self.source_shares))
        hold = ANCHOR_WEIGHT * (1 - RELEASE * self.trust)
        return loss + hold * divergence(logits, self.anchor(frames)).mean() if self.anchor else loss

    def _frames(self) -> enumerate[tuple[np.ndarray, np.ndarray]]:
        return enumerate(self.target.spread(len(self.target)))

    def _predict(self, index: int, rgb: np.ndarray) -> Tensor:
        """Keep the frame's views, and return their class shares."""

        def predict(size: tuple[int, int], rgb: np.ndarray) -> Tensor:
            return self.student(torch.from_numpy(views.resize(rgb, size))[None].to(self.world.device)).softmax(1)

        size = self.framing.size(rgb)
        p = predict(size, rgb)
        if self.settings.self_ensembling:
            larger = self.student.card.fit(size, (round(size[0] * SECOND_ZOOM), round(size[1] * SECOND_ZOOM)))
            p = torch.cat([p, self.student.upsample(predict(larger, rgb[:, ::-1].copy()).flip(3), p.shape[2:])])
        self._save(f"{index}.views", p)
        return pseudo_labels.class_shares(p)

    def _refine(self, index: int, shares: Tensor) -> Tensor:
        """The three parts. Returns the frame's histogram of confidence."""
        p = self._load(f"{index}.views")
        if self.settings.calibration:
            p = pseudo_labels.calibrate(p, self.source_shares, shares)
        if self.settings.self_ensembling:
            p = pseudo_labels.ensemble(p[:1], p[1:])
        if self.settings.temporal_ensembling:  # two files in turn, so that a round can be done again
            p = (1 - MEMORY) * p + (MEMORY * self._load(f"{index}.{(self.stage - 1) % 2}") if self.stage else 0)
        self._save(f"{index}.{self.stage % 2}", p)
        return pseudo_labels.confidence_histogram(p / p.sum(1, keepdim=True))

    def _save(self, name: str, p: Tensor) -> None:
        np.save(self.folder / f"{name}.npy", p.half().cpu().numpy())

    def _load(self, name: str) -> Tensor:
        return torch.from_numpy(np.load(self.folder / f"{name}.npy")).to(self.world.device).float()
