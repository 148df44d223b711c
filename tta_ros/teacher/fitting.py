"""Fitting a head to labelled frames. The backbone sees each one once, mirrored, scaled and relit at random."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tta_ros.classes import IGNORE
from tta_ros.errors import DataError
from tta_ros.teacher.backbone import Backbone, size_beside
from tta_ros.teacher.head import CELLS, Head

AREAS = (0.45, 1.3)  # of the teacher's usual size
WINDOW, BATCH = 6, 32  # patches along a side, and windows in a step
EPOCHS, FEWEST_STEPS = 4, 150
LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 3e-3, 0.05, 0.2
BALANCE = 0.3  # a class weighs its share of the pixels to the power of minus this
FEWEST_CELLS = 200  # of a class, for the head to claim that it knows it


class Example(NamedTuple):
    tokens: Tensor  # rows x columns x width
    labels: Tensor  # one for each cell


def examples(backbone: Backbone, frames: Iterable[tuple[np.ndarray, np.ndarray]], seed: int = 0) -> Iterator[Example]:
    random = np.random.default_rng(seed)
    for rgb, label in frames:
        if random.random() < 0.5:
            rgb, label = cv2.flip(rgb, 1), cv2.flip(label, 1)
        scale = random.uniform(*AREAS) ** 0.5
        width, height = (round(scale * side) for side in size_beside((rgb.shape[1], rgb.shape[0])))
        tokens = backbone(_relight(rgb, random) if random.random() < 0.5 else rgb, (width, height))[0]
        cells = cv2.resize(
            label, (CELLS * tokens.shape[2], CELLS * tokens.shape[1]), None, 0, 0, cv2.INTER_NEAREST_EXACT
        )
        yield Example(tokens.permute(1, 2, 0).half().cpu(), torch.from_numpy(cells))


def _relight(rgb: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Another exposure, gamma, black level and white balance."""
    gain, black = random.uniform(0.3, 1.3) * random.uniform(0.85, 1.15, 3), random.uniform(0, 0.5) ** 2
    curve = black + (1 - black) * gain * np.linspace(0, 1, 256)[:, None] ** (2 ** random.uniform(-0.7, 1))
    return cv2.LUT(rgb, (255 * curve).clip(0, 255).astype(np.uint8)[:, None])


@torch.enable_grad()
def fit_head(backbone: Backbone, seen: Sequence[Example], classes: Sequence[str], seed: int = 0) -> Head:
    """The head knows those of `classes` that the labels show enough of."""
    counts = sum((e.labels.flatten().bincount(minlength=IGNORE + 1) for e in seen), torch.zeros(IGNORE + 1))
    known = (counts[: len(classes)] >= FEWEST_CELLS).nonzero().flatten()
    if len(known) < 2:
        raise DataError("these frames show too little of two classes or more to fit a head to")
    ids = torch.full((IGNORE + 1,), IGNORE).index_put((known,), torch.arange(len(known)))
    weights, patches = (
        (counts[known] ** -BALANCE).to(backbone.device),
        np.array([e.labels.numel() for e in seen]) / CELLS**2,
    )
    steps = max(FEWEST_STEPS, round(EPOCHS * patches.sum() / (BATCH * WINDOW**2)))
    random, side = np.random.default_rng(seed), min(WINDOW, *(min(e.tokens.shape[:2]) for e in seen))

    def batch(count: int) -> tuple[Tensor, Tensor]:
        chosen = random.choice(len(seen), count, p=patches / patches.sum())
        tokens, labels = map(torch.stack, zip(*(_window(seen[i], side, random) for i in chosen), strict=True))
        return tokens.to(backbone.device).float().permute(0, 3, 1, 2), ids[labels.long()].to(backbone.device)

    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        head = Head(backbone.width, [classes[index] for index in known], backbone.fingerprint).to(backbone.device)
        std, mean = torch.std_mean(batch(8 * BATCH)[0], (0, 2, 3), keepdim=True)
        head.mean, head.std = mean[0], std[0] + 1e-3
        optimiser = torch.optim.AdamW(head.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps, pct_start=0.1)
        for _ in range(steps):
            tokens, labels = batch(BATCH)
            logits = head(head.mean + F.dropout2d(tokens - head.mean, DROPOUT))
            optimiser.zero_grad()
            F.cross_entropy(logits, labels, weights, ignore_index=IGNORE).nan_to_num().backward()
            optimiser.step()
            schedule.step()
    return head.eval().requires_grad_(False)


def _window(example: Example, side: int, random: np.random.Generator) -> Example:
    """Drawn as if it could overhang, so that the frame's edges are seen as often as its middle."""
    top, left = (np.clip(random.integers(1 - side, n), 0, n - side) for n in example.tokens.shape[:2])
    labels = example.labels[CELLS * top : CELLS * (top + side), CELLS * left : CELLS * (left + side)]
    return Example(example.tokens[top : top + side, left : left + side], labels)
