"""ACDC, Dark Zurich, Cityscapes, BDD100K and plain folders, laid out as they are downloaded."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tta_ros.classes import IGNORE
from tta_ros.errors import DataError, FrameError, unknown
from tta_ros.frames.containers.parts import bag_parts
from tta_ros.frames.folders import list_images, read_image
from tta_ros.frames.labels import Colour, own_colours, read_label
from tta_ros.frames.layouts import LABEL_FOLDERS, Layout
from tta_ros.frames.overlap import in_background
from tta_ros.progress import progress

Pair = tuple[np.ndarray, np.ndarray]  # a frame and its label


class Sample(NamedTuple):
    image: Path
    label: Path | None
    bit_depth: int = 0


def camera_images(root: Path, split: str | None = None) -> list[Path]:
    """The frames under a folder, labels left out."""
    return [root / image.relative_to(_absolute(root)) for image, _ in _find(root, split)]


def open_dataset(root: Path, split: str | None = None, bit_depth: int = 0) -> dict[str, list[Sample]]:
    """Each condition's samples, in playing order."""
    conditions = defaultdict(list)
    for image, layout in _find(root, split):
        conditions[layout.condition].append(Sample(image, layout.label(image), bit_depth))
    return dict(conditions)


def open_samples(
    roots: Sequence[Path], split: str | None = None, prefer: str = "train", bit_depth: int = 0
) -> list[Sample]:
    """Whatever their condition. Of ACDC's reference frames, only those that were given labels."""
    found = ((image, layout.label(image), layout) for root in roots for image, layout in _find(root, split, prefer))
    return [Sample(image, label, bit_depth) for image, label, at in found if label or "_ref" not in (at.split or "")]


def has_labels(path: Path, split: str | None = None) -> bool:
    return path.is_dir() and not bag_parts(path) and any(layout.label(image) for image, layout in _find(path, split))


def read_sample(sample: Sample, class_count: int) -> Pair:
    """The frame and its train ids, all of which the model must know."""
    rgb, label = read_any_ids(sample, class_count)
    if (strays := label[(label >= class_count) & (label != IGNORE)]).size:
        raise DataError(f"{sample.label} holds id {strays[0]}, but the model has ids 0 to {class_count - 1} and 255")
    return rgb, label.astype(np.uint8)


def read_any_ids(sample: Sample, class_count: int) -> Pair:
    """A FrameError is a fault of this pair alone. A DataError casts doubt on the others too."""
    if sample.label is None:
        raise DataError(f"{sample.image} has no label")
    rgb, label = read_image(sample.image, sample.bit_depth), read_label(sample.label, class_count)
    if label.shape != rgb.shape[:2]:
        sizes = f"{label.shape[1]}x{label.shape[0]}, its image {rgb.shape[1]}x{rgb.shape[0]}"
        raise FrameError(f"{sample.label} is {sizes}")
    return rgb, label


def sound_pairs(
    samples: Sequence[Sample], read: Callable[[Sample], Pair], skipped: list[str]
) -> Iterator[tuple[Sample, Pair]]:
    """Read them all. Unreadable or ill-matched pairs are named in `skipped`, unless half of the set is so."""

    def attempt(sample: Sample) -> Pair | FrameError:
        try:
            return read(sample)
        except FrameError as error:
            return error

    faults: list[str] = []
    indices: dict[tuple[Path, Colour], int] = {}
    pairs = in_background(attempt, progress(samples, len(samples), "label", "checking"), threads=4)
    for sample, pair in zip(samples, pairs, strict=True):
        if isinstance(pair, FrameError):
            faults.append(str(pair))
            if 2 * len(faults) >= len(samples):
                raise DataError(f"at least {len(faults)} of {len(samples)} pairs cannot be used: {faults[0]}")
            continue
        assert sample.label
        for colour, index in own_colours(sample.label).items():
            if indices.setdefault((sample.label.parent, colour), index) != index:
                raise DataError(f"{sample.label} holds colours, not class ids: {colour} has another index beside it")
        yield sample, pair
    skipped += faults


def _find(root: Path, split: str | None, prefer: str = "train") -> Iterable[tuple[Path, Layout]]:
    """A published set gives one split: `prefer` unless told otherwise. Frames outside any split always count."""
    if not root.is_dir():
        raise DataError(f"{root} is not a folder")
    root = _absolute(root)
    images = [path for path in list_images(root) if not LABEL_FOLDERS.intersection(path.relative_to(root).parts)]
    if not images:
        raise DataError(f"no images under {root}")
    layouts = {folder: Layout(root, folder) for folder in dict.fromkeys(image.parent for image in images)}
    names = list(dict.fromkeys(layout.split for layout in layouts.values() if layout.split and not layout.passed_over))
    if split and split not in names:
        raise DataError(unknown("split", split, names) if names else f"{root} has no splits")
    if not split and names:
        split = next((name for name in (prefer, "train", "val") if name in names), names[0])
        if len(names) > 1:
            logging.getLogger("tta_ros").warning("%s has the splits %s: reading %s.", root, ", ".join(names), split)
    found = ((image, layouts[image.parent]) for image in images)
    return [(image, layout) for image, layout in found if layout.split in (None, split) and not layout.passed_over]


def _absolute(root: Path) -> Path:
    """Links keep their names, by which a layout is known."""
    return root.resolve() if ".." in root.parts else root.absolute()
