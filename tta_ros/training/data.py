"""Frames to train on. They stay on disk, and are read as they are drawn."""

import logging
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from tta_ros.classes import IGNORE, Classes
from tta_ros.domains.summary import FrameSummary
from tta_ros.errors import DataError
from tta_ros.frames.datasets import Sample, read_any_ids, read_sample, sound_pairs
from tta_ros.frames.folders import read_image, write_png
from tta_ros.frames.overlap import in_background
from tta_ros.frames.sources import Recording, readable
from tta_ros.models.card import Card, Size
from tta_ros.progress import progress
from tta_ros.training import views
from tta_ros.training.distributed import DistributedContext

LARGEST_CROP = (352, 224)
FEWEST_PIXELS = 256 * 144  # a stride of 32 leaves next to nothing of a smaller frame
NOT_NEW = 0


class Framing:
    """How large frames are trained on: as the node would see them, but never tiny."""

    def __init__(self, card: Card, input_size: Size | None, crop: Size | None, example: np.ndarray) -> None:
        self._card, self._input_size = card, input_size
        width, height = self.size(example)
        self.crop = card.fit((width, height), crop or (min(width, LARGEST_CROP[0]), min(height, LARGEST_CROP[1])))

    def size(self, rgb: np.ndarray) -> Size:
        height, width = rgb.shape[:2]
        zoom = max(1.0, (FEWEST_PIXELS / (width * height)) ** 0.5)
        return self._card.fit((round(width * zoom), round(height * zoom)), self._input_size)

    def view(
        self, rgb: np.ndarray, label: np.ndarray, random: Generator, wanted: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return views.weak(rgb, label, self.size(rgb), self.crop, random, wanted)


class Frames:
    """Without labels: every pixel is ignored."""

    def __init__(self, samples: Sequence[Sample], checksum: int = 0) -> None:
        self.samples, self.checksum = samples, checksum  # of the pixels: a run resumes only on the same

    def __len__(self) -> int:
        return len(self.samples)

    def read(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        rgb = read_image(sample.image, sample.bit_depth)
        return rgb, np.full(rgb.shape[:2], IGNORE, np.uint8)

    def draw(self, random: Generator) -> tuple[np.ndarray, np.ndarray]:
        return self.read(self.samples[int(random.integers(len(self)))])

    def spread(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """At most `count`, evenly spaced."""
        return in_background(self.read, self.samples[:: -(-len(self) // count)])


class Labelled(Frames):
    def __init__(self, samples: Sequence[Sample], class_count: int) -> None:
        super().__init__(samples)
        self.class_count = class_count

    def read(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        return read_sample(sample, self.class_count)

    def as_label(self, mask: np.ndarray) -> np.ndarray:
        return mask

    def names(self, classes: Classes) -> dict[int, str]:
        return dict(enumerate(classes.names))

    def checked(self) -> "Labelled":
        """Read every pair, so that a bad one is named before training starts, and take each class's share."""
        counts, samples = np.zeros(IGNORE + 1), []
        skipped: list[str] = []
        self._holders: dict[int, list[Sample]] = defaultdict(list)
        for sample, (rgb, label) in sound_pairs(self.samples, self.read, skipped):
            samples.append(sample)
            self.checksum = zlib.crc32(label.tobytes(), zlib.crc32(rgb.tobytes(), self.checksum))
            counts += (own := np.bincount(label.ravel(), minlength=len(counts)))
            for id_ in np.flatnonzero(own[: self.class_count]):
                self._holders[int(id_)].append(sample)
        for fault in skipped:
            logging.getLogger("tta_ros").warning("Skipped a pair: %s", fault)
        if not samples:
            raise DataError("no image has a label")
        self.samples = samples
        if not (total := counts[: self.class_count].sum()):
            raise DataError(f"{self.samples[0].label} and the other labels mark no pixel: all are {IGNORE}")
        self.shares = counts[: self.class_count] / total
        return self

    def showing(self, count: int) -> list[Sample]:
        """Up to `count` for each class, evenly spaced. It needs `checked`."""
        chosen = (sample for each in self._holders.values() for sample in each[:: -(-len(each) // count)])
        return list(dict.fromkeys(chosen))

    def draw_any_class(self, random: Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each class has the same chance of being the one that the frame is drawn for. It needs `checked`."""
        holders = list(self._holders.values())[int(random.integers(len(self._holders)))]
        return self.read(holders[int(random.integers(len(holders)))])


class NewLabels(Labelled):
    """Only the ids from `first` on mean anything. They are read as 1, 2 and so on, and all else as NOT_NEW."""

    def __init__(self, samples: Sequence[Sample], first: int, names: Sequence[str]) -> None:
        super().__init__(samples, 1 + len(names))
        self.first, self._names = first, dict(enumerate(names, 1))

    def read(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        rgb, ids = read_any_ids(sample, self.first + len(self._names))
        return rgb, self.as_label(ids)

    def as_label(self, mask: np.ndarray) -> np.ndarray:
        numbers = mask.astype(np.int32) - self.first + 1
        return np.where((numbers > 0) & (numbers < self.class_count), numbers, NOT_NEW).astype(np.uint8)

    def as_ids(self, label: np.ndarray) -> np.ndarray:
        return np.where(label == NOT_NEW, IGNORE, label + (self.first - 1)).astype(np.uint8)

    def names(self, classes: Classes) -> dict[int, str]:
        return self._names

    def checked(self) -> "NewLabels":
        super().checked()
        self._holders.pop(NOT_NEW, None)
        for number, name in self._names.items():
            if not self.shares[number]:
                raise DataError(f"no label marks '{name}': its pixels must have the id {self.first + number - 1}")
        return self


def unpack(
    recordings: Sequence[Recording], limit: int, card: Card, size: Size | None, folder: Path, world: DistributedContext
) -> Frames:
    """This process's share of the recordings, as small files: a bag or a video cannot be read at random."""
    whole = Recording(chain(*(each.frames for each in recordings)), sum(each.length for each in recordings))
    chosen = whole.spread(limit)
    samples: list[Sample] = []
    checksum = 0
    share = islice(progress(chosen.frames, chosen.length, "frame", "reading"), world.rank, None, world.size)
    for rgb in readable(share):
        if not FrameSummary.of(rgb).blank:
            samples.append(Sample(folder / f"{len(samples)}.png", None))
            checksum = zlib.crc32(rgb.tobytes(), checksum)
            fitted = card.fit((rgb.shape[1], rgb.shape[0]), size)
            write_png(samples[-1].image, views.resize(rgb, fitted) if fitted[0] < rgb.shape[1] else rgb)
    if not samples:
        raise DataError("each process needs an unlabelled frame that is readable and not blank")
    return Frames(samples, int(world.sum(torch.tensor(checksum))))
