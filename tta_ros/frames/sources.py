"""One view of every recording: a folder, an image, a video or a bag."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tta_ros.errors import DataError, FrameError
from tta_ros.frames.bags import BagReader, bag_parts
from tta_ros.frames.datasets import camera_images
from tta_ros.frames.encodings import decode_message
from tta_ros.frames.folders import SUFFIXES, read_image
from tta_ros.frames.overlap import in_background
from tta_ros.frames.videos import VideoReader

STILLS_RATE = 10.0


class Frame(NamedTuple):
    name: str
    stamp_ns: int | None
    read: Callable[[], np.ndarray]  # deferred: it can run on another thread, and fail without ending the recording

    def try_read(self) -> np.ndarray | FrameError:
        try:
            return self.read()
        except FrameError as error:
            return error


class Recording(NamedTuple):
    frames: Iterable[Frame]
    length: int
    rate: float = STILLS_RATE

    def spread(self, count: int) -> "Recording":
        """About `count` of the frames at most, evenly spaced."""
        total = max(self.length, count)
        chosen = (frame for index, frame in enumerate(self.frames) if index * count % total < count)
        return Recording(chosen, min(count, self.length))


def readable(frames: Iterable[Frame]) -> Iterator[np.ndarray]:
    """A bad frame is named in the log, and left out."""
    for rgb in in_background(Frame.try_read, frames):
        if isinstance(rgb, FrameError):
            logging.getLogger("tta_ros").warning("Skipped a frame: %s", rgb)
        else:
            yield rgb


def open_recording(path: Path, topic: str | None = None, split: str | None = None) -> Recording:
    if not path.exists():
        raise DataError(f"{path} does not exist")
    if bag_parts(path):
        bag = BagReader(path, topic)
        messages = (
            Frame(f"{index:06d}", m.header.stamp.sec * 10**9 + m.header.stamp.nanosec, partial(decode_message, m))
            for index, m in enumerate(bag)
        )
        return Recording(messages, bag.count, _playable(bag.rate))
    if path.is_dir():
        images = camera_images(path, split)
        names = _unique_names([image.relative_to(path) for image in images])
        frames = [Frame(name, None, partial(read_image, image)) for name, image in zip(names, images, strict=True)]
        return Recording(frames, len(frames))
    if path.suffix.lower() in SUFFIXES:
        return Recording([Frame(path.stem, None, partial(read_image, path))], 1)
    video = VideoReader(path)
    pictures = (Frame(f"{index:06d}", stamp, partial(np.asarray, rgb)) for index, (stamp, rgb) in enumerate(video))
    return Recording(pictures, video.count, _playable(video.rate))


def _playable(rate: float) -> float:
    return round(rate, 2) if 0.5 <= rate <= 240 else STILLS_RATE


def _unique_names(paths: list[Path]) -> list[str]:
    """File stems, or whole paths if two stems are alike, so that no mask replaces another."""
    stems = [path.stem for path in paths]
    if max(Counter(stem.lower() for stem in stems).values()) == 1:
        return stems
    return [f"{index:06d}_{'_'.join(path.with_suffix('').parts)}" for index, path in enumerate(paths)]
