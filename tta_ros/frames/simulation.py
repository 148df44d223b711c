"""A short drive down the drawn street, through changing weather. For the demo and the tests, not for figures."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from tta_ros.frames.street import HEIGHT, WIDTH, View, draw_street


class SimulatedFrame(NamedTuple):
    condition: str
    rgb: np.ndarray
    label: np.ndarray


def _haze(view: View, visibility: float, airlight: float) -> np.ndarray:
    clarity = np.exp(-cv2.GaussianBlur(view.depth, (0, 0), 2) / visibility)[..., None]
    return view.rgb * clarity + airlight * (1 - clarity)


def _particles(rng: np.random.Generator, count: int, length: int, thickness: int) -> np.ndarray:
    layer = np.zeros((HEIGHT, WIDTH), np.float32)
    for x, y in rng.integers(0, (WIDTH, HEIGHT), (count, 2)).tolist():
        cv2.line(layer, (x, y), (x + length // 4, y + length), (rng.uniform(0.3, 1),), thickness)
    return cv2.GaussianBlur(layer, (0, 0), 0.7)[..., None]


def _fog(view: View, rng: np.random.Generator) -> np.ndarray:
    return 0.3 * _haze(view, 60, 205) + 0.7 * 200


def _night(view: View, rng: np.random.Generator) -> np.ndarray:
    light = 0.09 + 0.14 * np.exp(-view.depth / 14)[..., None]
    return view.rgb * light * (0.9, 0.9, 1.1) + rng.normal(5, 5, view.rgb.shape)


def _rain(view: View, rng: np.random.Generator) -> np.ndarray:
    return cv2.GaussianBlur(0.6 * _haze(view, 90, 170), (0, 0), 0.9) + 70 * _particles(rng, 900, 14, 1)


def _snow(view: View, rng: np.random.Generator) -> np.ndarray:
    flakes = _particles(rng, 1800, 1, 2)
    return (0.75 * _haze(view, 110, 220) + 55) * (1 - flakes) + 255 * flakes


WEATHER: dict[str, Callable[[View, np.random.Generator], np.ndarray]] = {
    "clear": lambda view, _: view.rgb,
    "fog": _fog,
    "night": _night,
    "rain": _rain,
    "snow": _snow,
}


def simulate(
    conditions: Sequence[str] = tuple(WEATHER), length: int = 30, stride: float = 1.7, start: float = 0
) -> Iterator[SimulatedFrame]:
    """`length` frames of each condition, `stride` metres apart. The same arguments give the same drive."""
    for index in range(length * len(conditions)):
        condition, view = conditions[index // length], draw_street(start + index * stride)
        rgb = WEATHER[condition](view, np.random.default_rng(index))
        yield SimulatedFrame(condition, rgb.clip(0, 255).astype(np.uint8), view.label)
