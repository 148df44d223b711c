"""Class names and colours."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

IGNORE = 255

# In train id order. name: (Cityscapes label id, colour)
CITYSCAPES = {
    "road": (7, (128, 64, 128)),
    "sidewalk": (8, (244, 35, 232)),
    "building": (11, (70, 70, 70)),
    "wall": (12, (102, 102, 156)),
    "fence": (13, (190, 153, 153)),
    "pole": (17, (153, 153, 153)),
    "traffic light": (19, (250, 170, 30)),
    "traffic sign": (20, (220, 220, 0)),
    "vegetation": (21, (107, 142, 35)),
    "terrain": (22, (152, 251, 152)),
    "sky": (23, (70, 130, 180)),
    "person": (24, (220, 20, 60)),
    "rider": (25, (255, 0, 0)),
    "car": (26, (0, 0, 142)),
    "truck": (27, (0, 0, 70)),
    "bus": (28, (0, 60, 100)),
    "train": (31, (0, 80, 100)),
    "motorcycle": (32, (0, 0, 230)),
    "bicycle": (33, (119, 11, 32)),
}


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    colours: tuple[tuple[int, ...], ...]

    @classmethod
    def named(cls, names: Sequence[str]) -> "Classes":
        """Cityscapes' colour where the name is one of its own, else a well-separated hue."""
        colours = (CITYSCAPES[name][1] if name in CITYSCAPES else _hue(index) for index, name in enumerate(names))
        return cls(tuple(names), tuple(colours))

    @classmethod
    def unnamed(cls, count: int) -> "Classes":
        return cls.named(list(CITYSCAPES) if count == len(CITYSCAPES) else [f"class {i}" for i in range(count)])

    def __len__(self) -> int:
        return len(self.names)

    def paint(self, mask: np.ndarray) -> np.ndarray:
        palette = np.zeros((256, 1, 3), np.uint8)
        palette[: len(self), 0] = self.colours
        return cv2.applyColorMap(mask, palette)


def _hue(index: int) -> tuple[int, ...]:
    golden_ratio = 0.618
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb(index * golden_ratio % 1, 0.75, 0.95))
