"""One view of every recording: a folder, an image, a video or a bag."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tta_ros.errors import DataError, FrameError
from tta_ros.frames.bags import BagReader
from tta_ros.frames.bit_depth import LOOK_AHEAD
from tta_ros.frames.containers.parts import bag_parts
from tta_ros.frames.datasets import camera_images
from tta_ros.frames.encodings import Decoder
from tta_ros.frames.folders import SUFFIXES, read_image
from tta_ros.frames.overlap import in_background
from tta_ros.frames.videos import VideoReader

STILLS_RATE = 10.0
LONGEST_NAME = 240  # bytes; file systems take 255
Read = Callable[[], np.ndarray]


class Frame(NamedTuple):
    name: str
    stamp_ns: int | None
    read: Read  # deferred: it can run on another thread, and fail without ending the recording

    def try_read(self) -> np.ndarray | FrameError:
        try:
            return self.read()
        except FrameError as error:
            return error


class Recording(NamedTuple):
    frames: Iterable[Frame]
    length: int
    rate: float = STILLS_RATE
    names: Sequence[str] = ()  # of the frames
    losses: Sequence[str] = ()  # damage that has no frame to show for it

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


def open_recording(path: Path, topic: str | None = None, split: str | None = None, bit_depth: int = 0) -> Recording:
    if not path.exists():
        raise DataError(f"{path} does not exist")
    if bag_parts(path):
        bag = BagReader(path, topic)
        return _numbered(_bag_frames(bag, bit_depth), bag.count, bag.rate, bag.losses)
    if path.is_dir():
        images = camera_images(path, split)
        names = _unique_names([image.relative_to(path) for image in images])
        frames = [Frame(n, None, partial(read_image, i, bit_depth)) for n, i in zip(names, images, strict=True)]
        return Recording(frames, len(frames), names=names)
    if path.suffix.lower() in SUFFIXES:
        frame = Frame(path.stem, None, partial(read_image, path, bit_depth, alone=True))
        return Recording([frame], 1, names=[frame.name])
    video = VideoReader(path, bit_depth)
    pictures = ((stamp, partial(_unless_lost, np.asarray, rgb)) for stamp, rgb in video)
    return _numbered(pictures, video.count, video.rate, video.losses)


def _bag_frames(bag: BagReader, bit_depth: int) -> Iterator[tuple[int | None, Read]]:
    decoder = Decoder(bit_depth)
    for message in bag.spread(LOOK_AHEAD):  # so that a recording may begin in the dark
        with suppress(FrameError):
            _unless_lost(decoder, message)
            if not decoder.depth.white:
                break
    for message in bag:
        stamp = None if isinstance(message, FrameError) else message.header.stamp
        yield stamp and stamp.sec * 10**9 + stamp.nanosec, partial(_unless_lost, decoder, message)


def _unless_lost(read: Callable[[Any], np.ndarray], content: Any) -> np.ndarray:
    if isinstance(content, FrameError):
        raise content
    return read(content)


def _numbered(reads: Iterable[tuple[int | None, Read]], count: int, rate: float, losses: Sequence[str]) -> Recording:
    for loss in losses:
        logging.getLogger("tta_ros").warning("%s", loss)
    name = "{:06d}".format
    frames = (Frame(name(index), stamp, read) for index, (stamp, read) in enumerate(reads))
    return Recording(frames, count, _playable(rate), list(map(name, range(count))), losses)


def _playable(rate: float) -> float:
    return round(rate, 2) if 0.5 <= rate <= 240 else STILLS_RATE


def _unique_names(paths: list[Path]) -> list[str]:
    """File stems, or whole paths if two stems are alike, so that no mask replaces another."""
    stems = [path.stem for path in paths]
    if max(Counter(stem.lower() for stem in stems).values()) == 1:
        return stems
    joined = (os.fsencode("_".join(path.with_suffix("").parts))[-LONGEST_NAME:] for path in paths)
    return [f"{index:06d}_{name.decode(errors='ignore')}" for index, name in enumerate(joined)]
