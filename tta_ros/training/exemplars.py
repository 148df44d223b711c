"""A few frames of each added class, kept in the model's folder.

A later phase's labels show only its own classes. Without these, a new class takes over an earlier one like it.
"""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tta_ros.classes import IGNORE
from tta_ros.config import parse_classes
from tta_ros.errors import DataError
from tta_ros.frames.datasets import Sample, open_samples, read_any_ids
from tta_ros.frames.folders import write_png
from tta_ros.training import views
from tta_ros.training.data import Framing, Labelled, NewLabels

FOLDER = "tta_ros_exemplars"
PER_CLASS = 16


def find(model: str, class_count: int) -> Labelled | None:
    """The model's own. Their labels mark an added class with its id, and ignore all else."""
    path = Path(model).expanduser()
    folder = path.parent if path.is_file() else path
    if (folder / FOLDER).is_dir():
        return Labelled(open_samples([folder / FOLDER]), class_count).checked()
    try:
        settings = json.loads((folder / "report.json").read_bytes())["settings"]
        if settings["command"] != "add-classes":
            return None
    except (OSError, ValueError, KeyError, TypeError):  # no report of ours
        return None
    first = class_count - len(parse_classes(settings["classes"]))
    try:
        samples = open_samples(list(map(Path, settings["labelled"])), settings["split"])
        return _Marked(samples, first, class_count).checked()
    except DataError as error:
        logging.getLogger("tta_ros").warning(
            "%s has no %s folder, and its labelled frames cannot be read (%s). Give them as a further --labelled, "
            "or a new class may take over '%s'.", model, FOLDER, error, settings["classes"],
        )  # fmt: skip
        return None


class _Marked(Labelled):
    """The labels of the phase that made a model, for one that came without exemplars."""

    def __init__(self, samples: Sequence[Sample], first: int, class_count: int) -> None:
        super().__init__(samples, class_count)
        self._first = first

    def read(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        rgb, ids = read_any_ids(sample, self.class_count)
        return rgb, np.where((ids >= self._first) & (ids < self.class_count), ids, IGNORE).astype(np.uint8)


def save(folder: Path, framing: Framing, *sets: Labelled | None) -> None:
    """Keep up to PER_CLASS frames of each class that `sets` mark, at the size at which they are trained on."""
    kept = 0
    for frames in filter(None, sets):
        for sample in frames.showing(PER_CLASS):
            rgb, label = frames.read(sample)
            if isinstance(frames, NewLabels):
                label = frames.as_ids(label)
            if (size := framing.size(rgb))[0] < rgb.shape[1]:
                rgb, label = views.resize(rgb, size), views.resize_label(label, size)
            write_png(folder / FOLDER / f"images/{kept}.png", rgb)
            write_png(folder / FOLDER / f"labels/{kept}.png", label)
            kept += 1
