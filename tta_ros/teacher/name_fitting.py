"""Fitting a namer to frames of known conditions, and to weather drawn into clear ones."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tta_ros.domains.summary import WET
from tta_ros.errors import DataError
from tta_ros.models.card import Size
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
FAULTS = ("smeared", "dark")  # of the camera, taken in turn as well
WORDS = {"wet": "rain", "smeared": "rain", "dark": "night"}  # for drawings that are no condition of their own
SHOTS_A_SCENE = len(RECIPES[0]) + 1
LARGE_SHARE = 0.25  # of frames are seen at more than the teacher's smallest size
WEATHER = ("fog", "night", "rain", "wet", "snow")
REAL_WORTH = 4.0  # drawn frames
DECAY = 0.05  # with less, it learns how the drawings differ from real weather
FEWEST_FRAMES = 5


class NamedFrame(NamedTuple):
    word: str
    rgb: np.ndarray
    size: Size  # for the teacher
    drawn: str = ""  # the kind of drawing, unless it is real


class _Example(NamedTuple):
    word: str
    features: Tensor
    drawn: str


def real_frames(word: str, frames: Iterable[np.ndarray], random: np.random.Generator) -> Iterator[NamedFrame]:
    return (NamedFrame(word, rgb, _size(rgb, random)) for rgb in frames)


def drawn_frames(frames: Iterable[tuple[np.ndarray, np.ndarray]], random: np.random.Generator) -> Iterator[NamedFrame]:
    for index, (rgb, label) in enumerate(frames):
        recipe = RECIPES[index % len(RECIPES)]
        width = min(label.shape[1], 2 * len(label))  # few cameras are wider
        left, step = random.integers(label.shape[1] - width + 1), random.choice((-1, 1))
        rgb, label = (np.ascontiguousarray(whole[:, left : left + width][:, ::step]) for whole in (rgb, label))
        size = _size(rgb, random)
        if size[0] < width:
            rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
            label = cv2.resize(label, size, interpolation=cv2.INTER_NEAREST_EXACT)
        pictures = {kind: draw(kind, rgb, label, random) for kind in recipe}
        fault = FAULTS[index % len(FAULTS)]
        pictures[fault] = draw(fault, rgb, label, np.random.default_rng(index))
        yield from (NamedFrame(WORDS.get(kind, kind), picture, size, kind) for kind, picture in pictures.items())


def _size(rgb: np.ndarray, random: np.random.Generator) -> Size:
    """As beside some network that is no larger than the frame."""
    height, width = rgb.shape[:2]
    seen = min(height, int(random.integers(200, 360)) if random.random() < LARGE_SHARE else 100)
    return size_beside((round(width * seen / height), seen))


def fit_namer(backbone: Backbone, shots: Iterable[NamedFrame]) -> Namer:
    """Logistic regression on pooled tokens, in which every word weighs the same."""
    seen = [_Example(shot.word, pool(backbone(shot.rgb, shot.size)), shot.drawn) for shot in shots]
    counts = Counter(example.word for example in seen)
    words = sorted(counts)
    if len(words) < 2 or min(counts.values()) < FEWEST_FRAMES:
        found = ", ".join(f"{word} ({counts[word]})" for word in words) or "none"
        raise DataError(f"names need two conditions or more, with {FEWEST_FRAMES} readable frames each; found {found}")
    if WET in words:
        raise DataError(f"'{WET}' is kept for the trust signal: give that folder another name")
    std, mean = torch.std_mean(torch.stack([example.features for example in seen]), 0)
    std += 1e-6
    seen += [*_lighter(seen), *_transplanted(seen)]
    inputs = (torch.stack([example.features for example in seen]) - mean) / std
    worth = torch.tensor([1.0 if example.drawn else REAL_WORTH for example in seen])
    weight, bias = _regress(inputs, torch.tensor([words.index(example.word) for example in seen]), worth)
    if any(wet := [example.drawn in ("wet", "smeared") for example in seen]):
        wet_weight, wet_bias = (pair.diff(dim=0) for pair in _regress(inputs, torch.tensor(wet).long(), worth))
        words, weight, bias = [*words, WET], torch.cat([weight, wet_weight]), torch.cat([bias, wet_bias])
    return Namer(words, weight / std, bias - weight / std @ mean, backbone.fingerprint)


def with_wet_lens(namer: Namer, donor: Namer | None) -> Namer:
    """Names of one's own should not cost the trust signal its warning of drops on the glass."""
    if WET in namer.words or not donor or WET not in donor.words or donor.backbone != namer.backbone:
        return namer
    row = [donor.words.index(WET)]
    weight, bias = torch.cat([namer.weight, donor.weight[row]]), torch.cat([namer.bias, donor.bias[row]])
    return Namer([*namer.words, WET], weight, bias, namer.backbone)


def _lighter(seen: list[_Example]) -> Iterator[_Example]:
    """Real weather is often lighter than what is drawn, so halfway from the clear scene counts too."""
    for example in seen:
        if example.drawn == "clear":
            scene = example.features
        elif example.drawn in WEATHER:
            yield example._replace(features=(scene + example.features) / 2)


def _transplanted(seen: list[_Example]) -> Iterator[_Example]:
    """What real weather adds to its own camera's clear frames, added to other cameras'. Or the camera is learned."""
    real = defaultdict(list)
    for example in (example for example in seen if not example.drawn):
        real[example.word].append(example.features)
    means = {word: torch.stack(features).mean(0) for word, features in real.items()}
    if (clear := means.pop("clear", None)) is not None:
        for scene in (example for example in seen if example.drawn == "clear"):
            yield from (_Example(word, scene.features + mean - clear, drawn=word) for word, mean in means.items())


@torch.enable_grad()
def _regress(inputs: Tensor, targets: Tensor, worth: Tensor) -> tuple[Tensor, Tensor]:
    totals = targets.bincount(worth)
    shares = worth / totals[targets] / len(totals)
    weight = torch.zeros(len(totals), inputs.shape[1], requires_grad=True)
    bias = torch.zeros(len(totals), requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        errors = F.cross_entropy(F.linear(inputs, weight, bias), targets, reduction="none")
        value = shares @ errors + DECAY * weight.square().sum()
        value.backward()
        return value

    optimiser.step(loss)
    return weight.detach(), bias.detach()
