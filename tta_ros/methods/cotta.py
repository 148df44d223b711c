"""CoTTA (Wang et al., CVPR 2022): all weights learn from a moving-average teacher, and a few return to the source."""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from tta_ros.config import split_list
from tta_ros.domains.bank import State
from tta_ros.methods import pseudo_labels
from tta_ros.methods.base import Method
from tta_ros.methods.losses import gradient, masked_mean
from tta_ros.methods.optimisers import adam, adam_state

SCALES = (0.5, 0.75, 1.0, 1.25, 1.5, 1.75, 2.0)
CONFIDENT = 0.69
TEACHER_RATE = 0.001
RESTORE = 0.01
PORTION = 0.5  # of each class, for HCRPL's `balance`


class Cotta(Method):
    steps = ("learn",)
    weights_learn = True
    default_rate = 7.5e-6

    def initial_state(self) -> State:
        self.parts = {"norm set": self.network.source, **dict(self.network.body.named_parameters())}
        source, classes = torch.cat([part.flatten() for part in self.parts.values()]), len(self.network.classes)
        counts = {"shares": torch.zeros(classes), "histogram": torch.zeros(classes, pseudo_labels.BINS)}
        return {"student": source, "teacher": source, **adam_state(source), **counts}

    def run(self, image: Tensor, flat: Tensor) -> Tensor:
        pieces = flat.split([part.numel() for part in self.parts.values()])
        weights = {name: piece.view(part.shape) for (name, part), piece in zip(self.parts.items(), pieces, strict=True)}
        return self.network(image, weights.pop("norm set"), weights=weights)

    def view(self, image: Tensor, scale: float, flip: bool) -> Tensor:
        multiple = self.network.card.multiple
        size = [max(32, round(side * scale / multiple) * multiple) for side in image.shape[2:]]
        image = F.interpolate(image, size, mode="bilinear")
        p = self.run(image.flip(3) if flip else image, self.state["teacher"]).softmax(1)
        return p.flip(3) if flip else p

    def predict(self, image: Tensor) -> Tensor:
        confident = self.network(image).softmax(1).amax(1, keepdim=True) > CONFIDENT
        size = confident.shape[2:]
        views = {
            (s, flip): self.network.upsample(self.view(image, s, flip), size) for s in SCALES for flip in (False, True)
        }
        return torch.where(confident, views[1.0, False], sum(views.values()) / len(views)).clamp_min(1e-12).log()

    def learn(self, image: Tensor, logits: Tensor) -> None:
        student = self.state["student"]
        labels, kept = self.labels(image, logits.exp())
        weights = student.clone().requires_grad_()
        loss = masked_mean(F.cross_entropy(self.run(image, weights), labels, reduction="none"), kept)
        adam(student, gradient(loss, weights), self.state, self.rate)
        self.state["teacher"].lerp_(student, TEACHER_RATE)
        student.copy_(torch.where(self.restore_mask(), self.bank.unpack(self.bank.initial)["student"], student))

    def labels(self, image: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
        """The teacher's labels and which to keep: all, unless HCRPL's parts are switched on."""
        parts, rate = split_list(self.settings.pseudo_labels), (1 / (self.state["steps"] + 1)).clamp_min(0.05)
        if "calibrate" in parts and self.profile:
            shares = self.state["shares"].lerp_(pseudo_labels.class_shares(p), rate)
            p = pseudo_labels.calibrate(p, self.profile.class_shares, shares)
        if "ensemble" in parts:
            p = pseudo_labels.ensemble(p, self.view(image, 1.0, flip=True))
        if "balance" in parts:
            histogram = self.state["histogram"].lerp_(pseudo_labels.confidence_histogram(p), rate)
            return p.argmax(1), pseudo_labels.most_confident(p, histogram, PORTION)
        return p.argmax(1), torch.ones_like(p[:, 0])

    def restore_mask(self) -> Tensor:
        """Which weights to restore. Hashing tickets with the step repeats from a seed, even inside a graph."""
        multiplier = (self.state["steps"].long() * 2654435761 % 2**31).square() // 2**15 % 2**31 | 1
        return self.tickets * multiplier % 2**31 < RESTORE * 2**31

    @cached_property
    def tickets(self) -> Tensor:
        student, generator = self.state["student"], torch.Generator().manual_seed(self.settings.seed)
        return torch.randint(2**31, student.shape, generator=generator).to(student.device)
