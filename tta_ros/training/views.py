"""Random views of a frame. The weak one moves pixels and labels alike; the others change only how they look."""

import cv2
import numpy as np
from numpy.random import Generator

from tta_ros.models.card import Size

ZOOM = 0.3  # up to e to this power, in or out
MILD, STRONG = 0.15, 0.4


def resize(rgb: np.ndarray, size: Size) -> np.ndarray:
    shrinks = size[0] < rgb.shape[1] and size[1] < rgb.shape[0]
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def resize_label(label: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(label, size, interpolation=cv2.INTER_NEAREST_EXACT)


def weak(
    rgb: np.ndarray, label: np.ndarray, size: Size, crop: Size, random: Generator, wanted: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A crop of the frame at about `size`, perhaps mirrored. It holds one of the `wanted` pixels, if there are any."""
    zoom = max(np.exp(random.uniform(-ZOOM, ZOOM)), crop[0] / size[0], crop[1] / size[1])
    width, height = (round(side * zoom) for side in size)
    spare = np.subtract((width, height), crop)
    corner = random.integers(spare + 1)
    if wanted is not None and wanted.any():
        spot = np.flip(random.choice(np.argwhere(wanted))) / label.shape[::-1] * (width, height)
        corner = (spot - random.uniform(0.1, 0.9, 2) * crop).clip(0, spare).astype(int)
    window = np.s_[corner[1] : corner[1] + crop[1], corner[0] : corner[0] + crop[0]]
    views = resize(rgb, (width, height))[window], resize_label(label, (width, height))[window]
    return (cv2.flip(views[0], 1), cv2.flip(views[1], 1)) if random.random() < 0.5 else views


def jitter(rgb: np.ndarray, amount: float, random: Generator) -> np.ndarray:
    """Brightness, contrast, saturation and a slight cast, as one affine change of colour."""
    brightness, contrast, saturation = 1 + random.uniform(-amount, amount, 3)
    cast = 1 + random.uniform(-amount, amount, 3) / 4
    matrix = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    offset = np.full((3, 1), (1 - contrast) * rgb[::4, ::4].mean())
    return cv2.transform(rgb, brightness * cast[:, None] * np.hstack([matrix, offset]))


def strong(rgb: np.ndarray, random: Generator) -> np.ndarray:
    """Colour jitter, grey, blur and cutout."""
    rgb = jitter(rgb, STRONG, random)
    if random.random() < 0.1:
        rgb = cv2.transform(rgb, np.full((3, 3), 1 / 3))
    if random.random() < 0.3:
        rgb = cv2.GaussianBlur(rgb, (0, 0), random.uniform(0.1, 1.2))
    if random.random() < 0.3:
        extent = (random.uniform(0.05, 0.2, 2) * rgb.shape[:2]).astype(int)
        top, left = random.integers(rgb.shape[:2] - extent)
        rgb[top : top + extent[0], left : left + extent[1]] = 127
    return rgb


def relight(rgb: np.ndarray, model: np.ndarray, random: Generator) -> np.ndarray:
    """The frame's detail under the light of `model`, place by place: its dark sky, its haze, its loss of contrast."""
    size, grid = (rgb.shape[1], rgb.shape[0]), (int(random.integers(2, 7)), int(random.integers(2, 7)))

    def smooth(image: np.ndarray) -> np.ndarray:
        return cv2.resize(cv2.resize(image, grid, interpolation=cv2.INTER_AREA), size)

    own, theirs = rgb.astype(np.float32), model.astype(np.float32)
    own_light, light = smooth(own), smooth(theirs)
    gain = (smooth(np.abs(theirs - light)) + 1) / (smooth(np.abs(own - own_light)) + 1)
    return (light + (own - own_light) * gain.clip(0, 1.5)).clip(0, 255).astype(np.uint8)
