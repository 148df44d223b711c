"""Fitting a namer to frames of known conditions, and to weather drawn into clear ones."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tta_ros.errors import DataError
from tta_ros.models.card import Size
from tta_ros.quality import WET
from tta_ros.teacher.backbone import Backbone, size_beside
from tta_ros.teacher.namer import Namer, pool
from tta_ros.teacher.weather import draw

# Each clear frame takes the next row. The same scene in several conditions shows what is weather and what is scenery.
RECIPES = (
    ("clear", "fog", "snow", "night"),
    ("clear", "rain", "wet", "glare"),
    ("clear", "fog", "rain", "blur"),
    ("clear", "snow", "wet", "noise"),
)
LARGE_SHARE = 0.25  # of frames are seen at more than the teacher's smallest size
DECAY = 0.02
FEWEST_FRAMES = 5


class Shot(NamedTuple):
    word: str
    rgb: np.ndarray
    size: Size  # for the teacher
    wet: bool = False  # there are drops on the glass


def real_shots(word: str, frames: Iterable[np.ndarray], random: np.random.Generator) -> Iterator[Shot]:
    return (Shot(word, rgb, _size(rgb, random)) for rgb in frames)


def drawn_shots(frames: Iterable[tuple[np.ndarray, np.ndarray]], random: np.random.Generator) -> Iterator[Shot]:
    for (rgb, label), recipe in zip(frames, itertools.cycle(RECIPES)):
        width = min(label.shape[1], 2 * len(label))  # few cameras are wider
        left, step = random.integers(label.shape[1] - width + 1), random.choice((-1, 1))
        rgb, label = (np.ascontiguousarray(whole[:, left : left + width][:, ::step]) for whole in (rgb, label))
        size = _size(rgb, random)
        if size[0] < width:
            rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
            label = cv2.resize(label, size, interpolation=cv2.INTER_NEAREST_EXACT)
        for kind in recipe:
            yield Shot("rain" if kind == "wet" else kind, draw(kind, rgb, label, random), size, wet=kind == "wet")


def _size(rgb: np.ndarray, random: np.random.Generator) -> Size:
    """As beside some network that is no larger than the frame."""
    height, width = rgb.shape[:2]
    seen = min(height, random.integers(200, 360) if random.random() < LARGE_SHARE else 100)
    return size_beside((round(width * seen / height), seen))


def fit_namer(backbone: Backbone, shots: Iterable[Shot]) -> Namer:
    """Logistic regression on pooled tokens, in which every word weighs the same."""
    seen = [(shot.word, shot.wet, pool(backbone(shot.rgb, shot.size))) for shot in shots]
    counts = Counter(word for word, _, _ in seen)
    words = sorted(counts)
    if len(words) < 2 or min(counts.values()) < FEWEST_FRAMES:
        found = ", ".join(f"{word} ({counts[word]})" for word in words) or "none"
        raise DataError(f"names need two conditions or more, with {FEWEST_FRAMES} readable frames each; found {found}")
    if WET in words:
        raise DataError(f"'{WET}' is kept for the trust signal: give that folder another name")
    features = torch.stack([pooled for _, _, pooled in seen])
    std, mean = torch.std_mean(features, 0)
    inputs = (features - mean) / (std + 1e-6)
    weight, bias = _regress(inputs, torch.tensor([words.index(word) for word, _, _ in seen]))
    if any(wet := [wet for _, wet, _ in seen]):
        wet_weight, wet_bias = (pair.diff(dim=0) for pair in _regress(inputs, torch.tensor(wet).long()))
        words, weight, bias = [*words, WET], torch.cat([weight, wet_weight]), torch.cat([bias, wet_bias])
    weight = weight / (std + 1e-6)
    return Namer(words, weight, bias - weight @ mean, backbone.fingerprint)


def with_wet_lens(namer: Namer, donor: Namer | None) -> Namer:
    """Names of one's own should not cost the trust signal its warning of drops on the glass."""
    if WET in namer.words or not donor or WET not in donor.words or donor.backbone != namer.backbone:
        return namer
    row = [donor.words.index(WET)]
    weight, bias = torch.cat([namer.weight, donor.weight[row]]), torch.cat([namer.bias, donor.bias[row]])
    return Namer([*namer.words, WET], weight, bias, namer.backbone)


@torch.enable_grad()
def _regress(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    counts = targets.bincount()
    weight, bias = (torch.zeros(len(counts), *shape, requires_grad=True) for shape in (inputs.shape[1:], ()))
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = F.cross_entropy(F.linear(inputs, weight, bias), targets, 1 / counts) + DECAY * weight.square().sum()
        value.backward()
        return value

    optimiser.step(loss)
    return weight.detach(), bias.detach()
