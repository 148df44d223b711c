"""Label pictures to class ids, however a tool saved them."""

from pathlib import Path

import numpy as np
from PIL import Image

from tta_ros.classes import CITYSCAPES, IGNORE
from tta_ros.errors import DataError, FrameError
from tta_ros.frames.folders import read_file
from tta_ros.frames.pictures import open_image

_LABEL_ID_COUNT = 34
_TRAIN_IDS = np.full(256, IGNORE, np.uint8)
_TRAIN_IDS[[label_id for label_id, _ in CITYSCAPES.values()]] = range(len(CITYSCAPES))
Colour = tuple[int, ...]
_BLACK = (0, 0, 0)
_BY_COLOUR: dict[Colour, int] = {colour: id_ for id_, (_, colour) in enumerate(CITYSCAPES.values())}
_BY_COLOUR[_BLACK] = IGNORE


def read_label(path: Path, class_count: int) -> np.ndarray:
    """`class_count` only helps to tell what a palette means."""
    try:
        image = open_image(read_file(path))
    except FrameError as error:
        raise FrameError(f"{path}: {error}") from error
    label, label_ids = np.asarray(image), path.stem.endswith("_labelIds")
    if image.mode == "P":
        label = _ids_of_entries(_palette(image), label, class_count, label_ids)[label]
    elif label.ndim == 3:
        if (label[..., :3] != label[..., :1]).any() and label.shape[2] > 2:
            raise DataError(f"{path} holds colours, not class ids")
        label = label[..., 0]
    return _TRAIN_IDS[label.astype(np.uint8)] if label_ids else label


def own_colours(path: Path) -> dict[Colour, int]:
    """The index of each colour in the label's palette that says nothing by itself."""
    with Image.open(path) as image:
        palette = _palette(image) if image.mode == "P" else []
    once = [colour for colour in palette if palette.count(colour) == 1]
    return {colour: palette.index(colour) for colour in once if len(set(colour)) > 1 and colour not in _BY_COLOUR}


def _palette(image: Image.Image) -> list[Colour]:
    values = image.getpalette() or []
    return [tuple(values[at : at + 3]) for at in range(0, len(values), 3)]


def _ids_of_entries(palette: list[Colour], indices: np.ndarray, class_count: int, label_ids: bool) -> np.ndarray:
    """Labelling tools make the index the id. Optimisers and editors number the entries as they please."""
    ids = np.arange(256, dtype=np.uint8)
    if all(len(set(colour)) == 1 for colour in palette):
        greys = [colour[0] for colour in palette]
        if not _is_ramp(greys, _LABEL_ID_COUNT if label_ids else class_count):
            ids[: len(greys)] = greys
        return ids
    used = {int(index): palette[index] for index in np.flatnonzero(np.bincount(indices.ravel())[: len(palette)])}
    if not label_ids and class_count >= len(CITYSCAPES) and all(colour in _BY_COLOUR for colour in used.values()):
        moved = any(_BY_COLOUR[colour] != index for index, colour in used.items() if colour != _BLACK)
        if moved or len(palette) == len(used):  # a palette of ids would list the absent classes too
            ids[list(used)] = [_BY_COLOUR[colour] for colour in used.values()]
    return ids


def _is_ramp(greys: list[int], class_count: int) -> bool:
    """Greys that rise evenly from black, past the last id, are there to be looked at."""
    shown = [grey for grey in greys[1:] if 0 < grey < IGNORE]
    steps = np.diff([0, *shown])
    return len(shown) > 2 and greys[0] == 0 and max(shown) >= class_count and steps.min() > 1 and np.ptp(steps) <= 1
