"""Weather drawn into clear frames, with their Cityscapes labels for geometry. For fitting names, not for figures."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

ROAD, SIDEWALK, VEGETATION, TERRAIN, SKY = 0, 1, 8, 9, 10
GROUND = (ROAD, SIDEWALK, TERRAIN)
FARTHEST = 25.0  # in units of the distance to the ground at the frame's lower edge


def draw(kind: str, rgb: np.ndarray, label: np.ndarray, random: Generator) -> np.ndarray:
    """`kind` is one of KINDS. Sizes go by the frame's height, and strengths are drawn at random."""
    drawn = KINDS[kind](rgb.astype(np.float32) / 255, label, random)
    return (255 * drawn).clip(0, 255).astype(np.uint8)


def _clear(image: np.ndarray, label: np.ndarray, random: Generator) -> np.ndarray:
    """Half are dull, or every grey day would be taken for bad weather."""
    image = _overcast(image, label, random, clouds=0.1) if random.random() < 0.5 else image
    return image ** random.uniform(0.75, 1.2)


def _fog(image: np.ndarray, label: np.ndarray, random: Generator) -> np.ndarray:
    airlight = random.uniform(0.6, 0.92) * _tint(random)
    depth = _depth(label) * np.exp(0.25 * _clouds(label, random, 3))
    clarity = np.exp(-depth / np.exp(random.uniform(np.log(4), np.log(36)))) * (label != SKY)
    if random.random() < 0.15:  # so thick, or so near, that distance hardly counts
        clarity = random.uniform(0.12, 0.45) * np.exp(0.3 * _clouds(label, random, 3))
    return _mix(airlight, _overcast(image, label, random), _soften(clarity, 0.004))


def _night(image: np.ndarray, label: np.ndarray, random: Generator) -> np.ndarray:
    unlit = _mix(image, random.uniform(0, 0.35) * _tint(random), _soften(label == SKY, 0.004))
    lamps = np.exp(0.6 * _clouds(label, random, 3) - _depth(label) / FARTHEST)[..., None]
    colour = np.array([1, 1, 1]) + random.uniform(-0.1, 0.35) * np.array([1, 0, -1.3])
    lights = (
        _spots(label, random, int(random.integers(12)), 0.008) * (np.arange(len(label)) < 0.6 * len(label))[:, None]
    )
    glow = (_soften(lights, 0.004) + 5 * _soften(lights, 0.03))[..., None]
    lit = unlit ** random.uniform(1, 1.8) * random.uniform(0.2, 0.7) * lamps + glow
    return lit * colour + random.normal(0, random.uniform(0, 0.02), image.shape)


def _dark(image: np.ndarray, label: np.ndarray, random: Generator) -> np.ndarray:
    """Too little light, and no lamps. The backbone hardly notices brightness unless it is taught to."""
    unlit = image ** random.uniform(1, 2.2) * (1 + random.uniform(-0.15, 0.35) * np.array([1, 0, -1.3]))
    exposure = random.uniform(0.04, 0.14) / max(unlit.mean(), 0.15)
    return exposure * unlit + random.normal(0, random.uniform(0, 0.03), image.shape)


def _rain(image: np.ndarray, label: np.ndarray, random: Generator) -> np.ndarray:
    """A wet road mirrors what stands on it, smeared downwards."""
    image = _overcast(image, label, random, clouds=0.04)
    ground = np.isin(label, (ROAD, SIDEWALK))
    rows, columns = np.indices(label.shape)
    foot = np.maximum.accumulate(np.where(ground, 0, rows), axis=0)
    ripple = 0.01 * len(label) * _clouds(label, random, 60)
    mirrored = image[(2 * foot - rows + ripple).clip(0, len(label) - 1).astype(int), columns]
    mirrored = cv2.GaussianBlur(mirrored, (0, 0), 0.006 * len(label), sigmaY=random.uniform(0.01, 0.05) * len(label))
    gloss = (random.uniform(0.18, 0.48) + 0.1 * _clouds(label, random, 8)).clip(0, 1)
    return _mix(image, _mix(0.7 * image, mirrored, gloss), _soften(ground, 0.004))


def _wet(image: np.ndarray, label: np.ndarray, random: Generator) -> np.ndarray:
    """Drops on the glass. Each is a small lens that shows the scene upside down, in focus or not."""
    image = (_rain if random.random() < 0.6 else _clear)(image, label, random)
    radius = np.exp(random.uniform(np.log(0.012), np.log(0.09)))
    count = int(random.uniform(0.08, 0.35) * label.shape[1] / len(label) / (np.pi * radius**2))
    drops = _spots(label, random, count, radius)
    down, across = np.gradient(_soften(drops, radius / 2) * (radius * len(label)) ** 2 * random.uniform(4, 14))
    rows, columns = (np.indices(label.shape) + np.stack([down, across])).astype(np.float32)
    seen = cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    defocus = radius * random.uniform(0.03, 0.35)
    shading = 1 - random.uniform(0, 0.4) * np.tanh(down / (2 * radius * len(label)))[..., None]
    return _mix(image, _soften(seen * shading + random.uniform(0, 0.1), defocus), _soften(drops, defocus))


def _smeared(image: np.ndarray, label: np.ndarray, random: Generator) -> np.ndarray:
    """Drops on the lens itself are too near to show anything but a blur."""
    radius = random.uniform(0.04, 0.13)
    count = int(random.uniform(0.2, 0.6) * label.shape[1] / len(label) / (np.pi * radius**2))
    blur = _soften(image, random.uniform(0.015, 0.05)) + random.uniform(-0.02, 0.12)
    return _mix(image, blur, _soften(_spots(label, random, count, radius), random.uniform(0.002, 0.02)))


def _snow(image: np.ndarray, label: np.ndarray, random: Generator) -> np.ndarray:
    """Mostly it lies beside a road that has been cleared. Sometimes it falls."""
    image = (_rain if random.random() < 0.4 else _overcast)(image, label, random)
    road = _soften(label == ROAD, random.uniform(0.02, 0.06))
    verge = np.isin(label, (SIDEWALK, TERRAIN)) + np.isin(label, (ROAD, VEGETATION)) * 4.5 * road * (1 - road)
    grain = 0.2 * _clouds(label, random, 12) + 0.12 * _clouds(label, random, 70)
    lying = (6 * (verge + grain - random.uniform(0.45, 0.8))).clip(0, 1)
    on_plants = (label == VEGETATION) * (2 * _clouds(label, random, 90) - random.uniform(0.5, 3)).clip(0, 0.7)
    bare = _mix(image, image.mean(2, keepdims=True), 0.8 * (label == VEGETATION))
    white = (random.uniform(0.68, 0.92) + 0.12 * grain + 0.15 * (image.mean(2) - 0.4))[..., None] * _tint(random)
    image = _mix(bare, white, np.maximum(lying, on_plants))
    if random.random() < 0.3:
        flakes = _spots(label, random, int(random.integers(200, 1200)), random.uniform(0.002, 0.005))
        image = _mix(0.8 * image + 0.2, 1, (1.5 * _streak(flakes, random, random.uniform(0.005, 0.04))).clip(0, 1))
    return image


def _glare(image: np.ndarray, label: np.ndarray, random: Generator) -> np.ndarray:
    """Overexposed, and veiled by the light."""
    veil = random.uniform(0.15, 0.4) * np.exp(random.uniform(0, 0.4) * _clouds(label, random, 2))
    return image * random.uniform(1.2, 2.2) + veil[..., None]


def _blur(image: np.ndarray, label: np.ndarray, random: Generator) -> np.ndarray:
    if random.random() < 0.5:
        return _soften(image, random.uniform(0.012, 0.03))
    return _streak(image, random, random.uniform(0.04, 0.12))


def _noise(image: np.ndarray, label: np.ndarray, random: Generator) -> np.ndarray:
    return image + random.normal(0, random.uniform(0.08, 0.25), image.shape) * (2 * image) ** random.random()


def _overcast(image: np.ndarray, label: np.ndarray, random: Generator, clouds: float = 0.015) -> np.ndarray:
    """A grey sky, weaker colours and softer shadows."""
    light = _soften(image.mean(2), 0.04)[..., None] + 0.1
    even = image * (random.uniform(0.4, 0.55) / light) ** random.uniform(0.1, 0.5)
    dull = _mix(even, even.mean(2, keepdims=True), np.full(label.shape, random.uniform(0, 0.5)))
    sky = random.uniform(0.65, 0.95) + clouds * (_clouds(label, random, 5) + 0.4 * _clouds(label, random, 16))
    return _mix(dull, sky[..., None] * _tint(random), _soften(label == SKY, 0.004))


def _depth(label: np.ndarray) -> np.ndarray:
    """The ground is flat, and all else is as far as the ground below it, or a little farther."""
    ground, height = np.isin(label, GROUND), len(label)
    rows = np.indices(label.shape)[0]
    horizon = np.percentile(rows[ground], 0.5) - 0.02 * height if ground.any() else height / 2
    foot = np.minimum.accumulate(np.where(ground, rows, height)[::-1], axis=0)[::-1]
    depth = (height - horizon) / np.maximum(foot - horizon, 1) * (1 + 3 * (foot - rows) / height)
    return _soften(np.where(label == SKY, FARTHEST, depth.clip(0, FARTHEST)), 0.02)


def _clouds(label: np.ndarray, random: Generator, cells: int) -> np.ndarray:
    """Smooth noise of about unit size, with `cells` bumps from top to bottom."""
    coarse = random.standard_normal((cells, max(2, cells * label.shape[1] // len(label))), np.float32)
    return cv2.resize(coarse, label.shape[::-1], interpolation=cv2.INTER_CUBIC)


def _spots(label: np.ndarray, random: Generator, count: int, radius: float) -> np.ndarray:
    layer = np.zeros(label.shape, np.float32)
    for x, y in random.integers(0, label.shape[::-1], (count, 2)).tolist():
        axes = (radius * len(label) * random.uniform(0.5, 1.4) * random.uniform(0.8, 1.25, 2)).round().astype(int)
        cv2.ellipse(layer, (x, y), axes.tolist(), 0, 0, 360, (1,), cv2.FILLED)
    return layer


def _streak(image: np.ndarray, random: Generator, length: float) -> np.ndarray:
    reach, angle = max(1, round(length * len(image) / 2)), random.uniform(0, np.pi)
    x, y = round(reach * np.cos(angle)), round(reach * np.sin(angle))
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    cv2.line(kernel, (reach - x, reach - y), (reach + x, reach + y), (1,))
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def _soften(image: np.ndarray, width: float) -> np.ndarray:
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), width * len(image))


def _tint(random: Generator) -> np.ndarray:
    return 1 + random.uniform(-0.01, 0.06) * np.array([-1, 0, 1])


def _mix(under: np.ndarray, over: np.ndarray | float, share: np.ndarray) -> np.ndarray:
    return (under + (over - under) * share[..., None]).astype(np.float32)


KINDS: dict[str, Callable[[np.ndarray, np.ndarray, Generator], np.ndarray]] = {
    "clear": _clear,
    "fog": _fog,
    "night": _night,
    "dark": _dark,
    "rain": _rain,
    "wet": _wet,
    "smeared": _smeared,
    "snow": _snow,
    "glare": _glare,
    "blur": _blur,
    "noise": _noise,
}
