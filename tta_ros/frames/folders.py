"""Image files on disk."""

import re
from pathlib import Path

import cv2
import numpy as np

from tta_ros.errors import FrameError
from tta_ros.frames.encodings import decode_file

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts frame 2 before frame 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path)))]


def visible_children(folder: Path) -> list[Path]:
    """Leave out what file managers and archivers add."""
    children = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted(children, key=natural_order)


def list_images(folder: Path) -> list[Path]:
    images = []
    for path in visible_children(folder):
        if path.is_dir():
            images += list_images(path)
        elif path.suffix.lower() in SUFFIXES:
            images.append(path)
    return images


def read_image(path: Path) -> np.ndarray:
    try:
        return decode_file(path.read_bytes())
    except FrameError as error:
        raise FrameError(f"{path}: {error}") from error


def write_png(path: Path, image: np.ndarray) -> None:
    """Write a grey or RGB image."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(image, ".png"))


def encode(image: np.ndarray, suffix: str) -> bytes:
    return cv2.imencode(suffix, image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()
