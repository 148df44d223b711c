"""Image files on disk."""

import logging
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from tta_ros.errors import FrameError
from tta_ros.frames.bit_depth import LOOK_AHEAD, BitDepth, white_level
from tta_ros.frames.pictures import read_picture

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts frame 2 before frame 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path)))]


def visible_children(folder: Path) -> list[Path]:
    """Leave out what file managers and archivers add."""
    children = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted(children, key=natural_order)


def list_images(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """Links are followed, but not back into a folder `above`."""
    images, above = [], (*above, folder.resolve())
    for path in visible_children(folder):
        try:
            if path.is_dir():
                images += list_images(path, above) if path.resolve() not in above else []
            elif path.suffix.lower() in SUFFIXES:
                images.append(path)
        except OSError as error:
            logging.getLogger("tta_ros").warning("Skipped %s: %s", path, error.strerror)
    return images


def read_image(path: Path, bit_depth: int = 0, *, alone: bool = False) -> np.ndarray:
    """Unless it stands `alone`, a wide image has the depth of those beside it, so that a dark one stays dark."""
    samples = _read_samples(path)
    if samples.dtype == np.uint8:
        return samples
    white = 0 if alone else _white_level(path.parent, path.parent.stat().st_mtime_ns, samples.dtype)
    return BitDepth(bit_depth, white).to_bytes(samples)


def read_file(path: Path) -> bytes:
    try:
        if not path.is_file():  # a pipe would block for ever
            raise FrameError("it is no file, or a link to none")
        return path.read_bytes()
    except OSError as error:
        raise FrameError(error.strerror) from error


def _read_samples(path: Path) -> np.ndarray:
    try:
        return read_picture(read_file(path))
    except FrameError as error:
        raise FrameError(f"{path}: {error}") from error


@lru_cache(maxsize=4096)
def _white_level(folder: Path, _changed: int, kind: np.dtype) -> int:
    white, images = 0, [path for path in visible_children(folder) if path.suffix.lower() in SUFFIXES]
    for path in images[:: 1 + len(images) // LOOK_AHEAD]:
        with suppress(FrameError):
            if (samples := _read_samples(path)).dtype == kind:
                white = max(white, white_level(samples))
    return white


def write_png(path: Path, image: np.ndarray) -> None:
    """Write a grey or RGB image."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(image, ".png"))


def encode(image: np.ndarray, suffix: str) -> bytes:
    return cv2.imencode(suffix, image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()
