"""ACDC, Dark Zurich, Cityscapes, BDD100K and plain folders, laid out as they are downloaded."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tta_ros.classes import CITYSCAPES, IGNORE
from tta_ros.errors import DataError, FrameError, unknown
from tta_ros.frames.bags import bag_parts
from tta_ros.frames.encodings import open_image
from tta_ros.frames.folders import list_images, read_image

_IMAGE_FOLDERS = {"rgb_anon", "leftImg8bit", "images"}
_LABEL_FOLDERS = {"gt", "gtFine", "gtCoarse", "labels", "color_labels", "masks"}
_SPLIT = re.compile(r"(train|val|test)(_ref|_extra)?")
# The folders that stand for the image folder, and how the file's name changes, train ids first.
_LABELS = {
    "rgb_anon": [
        ("gt", r"_rgb_anon$", "_gt_labelTrainIds"),
        ("gt", r"_rgb_anon$", "_gt_labelIds"),
        ("gt", r"_rgb_ref_anon$", "_gt_ref_labelTrainIds"),
    ],
    "leftImg8bit": [
        ("gtFine", r"_leftImg8bit$", "_gtFine_labelTrainIds"),
        ("gtFine", r"_leftImg8bit$", "_gtFine_labelIds"),
    ],
    "images": [("labels", "$", ""), ("labels", "$", "_train_id"), ("labels/sem_seg/masks", "$", "")],
}
_TRAIN_IDS = np.full(256, IGNORE, np.uint8)
_TRAIN_IDS[[label_id for label_id, _ in CITYSCAPES.values()]] = range(len(CITYSCAPES))


class Sample(NamedTuple):
    image: Path
    label: Path | None


def camera_images(root: Path, split: str | None = None, prefer: str = "train") -> list[Path]:
    """The frames under a folder, labels left out. A published set gives one split: `prefer` unless told otherwise."""
    if not root.is_dir():
        raise DataError(f"{root} is not a folder")
    images = [path for path in list_images(root) if not _LABEL_FOLDERS.intersection(path.relative_to(root).parts)]
    if not images:
        raise DataError(f"no images under {root}")
    splits: dict[str | None, list[Path]] = defaultdict(list)
    for path in images:
        splits[_split(path, root)].append(path)
    names = [name for name in splits if name]
    if split and split not in names:
        raise DataError(unknown("split", split, names) if names else f"{root} has no splits")
    if not names:
        return images
    return splits[split or next((name for name in (prefer, "train", "val") if name in names), names[0])]


def open_dataset(root: Path, split: str | None = None) -> dict[str, list[Sample]]:
    """Each condition's samples, in playing order."""
    conditions = defaultdict(list)
    for image in camera_images(root.absolute(), split):
        conditions[_condition(image, root.absolute())].append(Sample(image, _label(image)))
    return dict(conditions)


def open_samples(roots: Sequence[Path], split: str | None = None, prefer: str = "train") -> list[Sample]:
    """Whatever their condition."""
    images = (image for root in roots for image in camera_images(root.absolute(), split, prefer))
    return [Sample(image, _label(image)) for image in images]


def has_labels(path: Path, split: str | None = None) -> bool:
    images = path.is_dir() and not bag_parts(path) and camera_images(path.absolute(), split)
    return any(map(_label, images or ()))


def read_sample(sample: Sample, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The frame and its train ids, all of which the model must know."""
    rgb, label = read_any_ids(sample)
    if (strays := label[(label >= class_count) & (label != IGNORE)]).size:
        raise DataError(f"{sample.label} holds id {strays[0]}, but the model has ids 0 to {class_count - 1} and 255")
    return rgb, label.astype(np.uint8)


def read_any_ids(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    if sample.label is None:
        raise DataError(f"{sample.image} has no label")
    rgb = read_image(sample.image)
    try:
        label = np.asarray(open_image(sample.label.read_bytes()))
    except FrameError as error:
        raise DataError(f"{sample.label}: {error}") from error
    if label.ndim == 3:
        if (label[..., :3] != label[..., :1]).any() and label.shape[2] > 2:
            raise DataError(f"{sample.label} holds colours, not class ids")
        label = label[..., 0]
    if label.shape != rgb.shape[:2]:
        raise DataError(f"{sample.label} is {label.shape[1]}x{label.shape[0]}, its image {rgb.shape[1]}x{rgb.shape[0]}")
    return rgb, _TRAIN_IDS[label.astype(np.uint8)] if sample.label.stem.endswith("_labelIds") else label


def _anchor(image: Path) -> Path | None:
    return next((folder for folder in image.parents if folder.name in _IMAGE_FOLDERS), None)


def _split(image: Path, root: Path) -> str | None:
    """A split lies below the image folder. Above it, `train` is just the name of a condition."""
    anchor = _anchor(image.absolute())
    if anchor is None:
        return None
    top = max(anchor, root.absolute(), key=lambda folder: len(folder.parts))
    return next((part for part in image.absolute().relative_to(top).parts if _SPLIT.fullmatch(part)), None)


def _condition(image: Path, root: Path) -> str:
    anchor = _anchor(image)
    if anchor and anchor.name == "rgb_anon":
        return image.relative_to(anchor).parts[0]
    folder = anchor.parent if anchor else image.parent
    return folder.relative_to(root).as_posix() if root in folder.parents else folder.resolve().name


def _label(image: Path) -> Path | None:
    anchor = _anchor(image)
    if anchor is None:
        return None
    below = Path(*(part for part in image.parent.relative_to(anchor).parts if part != "10k"))
    candidates = (
        anchor.parent / folder / below / (re.sub(old, new, image.stem) + suffix)
        for folder, old, new in _LABELS[anchor.name]
        for suffix in (".png", ".PNG")
    )
    return next((path for path in candidates if path.is_file()), None)
