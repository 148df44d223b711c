"""Where a frame stands in a data set: its split, its condition and its label."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tta_ros.frames.folders import SUFFIXES, visible_children

LABEL_FOLDERS = {"gt", "gtFine", "gtCoarse", "labels", "color_labels", "masks"}
_SPLIT = re.compile(r"(train|val|test)(_ref|_extra)?")
_BDD_SETS = ("10k", "100k")
_IDS = ("labelTrainIds", "labelIds")
# For each image folder, the folders that stand for it, and how the file's name changes. Train ids come first.
_LABELS = {
    "rgb_anon": [("gt", r"_rgb(_ref)?_anon$", rf"_gt\1_{ids}") for ids in _IDS],
    "leftImg8bit": [(gt, r"_leftImg8bit$", f"_{gt}_{ids}") for gt in ("gtFine", "gtCoarse") for ids in _IDS],
    "images": [("labels", "$", ""), ("labels", "$", "_train_id"), ("labels/sem_seg/masks", "$", "")],
}


@dataclass
class Layout:
    """What holds for all frames of one folder."""

    root: Path  # what the user named
    folder: Path

    @cached_property
    def top(self) -> Path | None:
        """The data set's image folder. People also call any folder of pictures `images`."""
        top = next((folder for folder in (self.folder, *self.folder.parents) if folder.name in _LABELS), None)
        if top is None or top.name != "images" or top == self.folder or self.root in top.parents:
            return top
        labelled = (top.with_name("labels") / self.folder.relative_to(top)).is_dir()
        return top if labelled or _split_below(top, self.folder) else None

    @cached_property
    def split(self) -> str | None:
        return _split_below(self.top, self.folder) if self.top else None

    @cached_property
    def passed_over(self) -> bool:
        """BDD100K's other images lie beside the 10k that have masks."""
        if self.top is None or self.top.name != "images" or self.root not in (self.top, *self.top.parents):
            return False
        return self._below[:1] in (("100k",), ("track",), ("seg_track_20",)) and (self.top / "10k").is_dir()

    @cached_property
    def condition(self) -> str:
        if self.top and self.top.name == "rgb_anon" and (parts := [p for p in self._below[:2] if p != self.split]):
            name = parts[0]
        else:
            folder = self.top.parent if self.top else self.folder
            name = folder.relative_to(self.root).as_posix() if self.root in folder.parents else folder.resolve().name
        return os.fsencode(name).decode(errors="replace")

    def label(self, image: Path) -> Path | None:
        paths = (
            folder / (re.sub(old, new, image.stem) + suffix)
            for folder, old, new in self._label_folders
            for suffix in (".png", ".PNG")
        )
        return next(filter(os.path.isfile, paths), None)  # Path.is_file raises where a name has grown too long

    @cached_property
    def _label_folders(self) -> list[tuple[Path, str, str]]:
        if self.top is None:
            return []
        below, home = Path(*(part for part in self._below if part != "10k")), self.top.parent
        unpacked_apart = home.name.startswith(f"{self.top.name}_")  # as in gtFine_trainvaltest/gtFine
        return [
            (base / name / below, old, new)
            for name, old, new in _LABELS[self.top.name]
            for base in (home, *(sorted(home.parent.glob(f"{name}_*")) if unpacked_apart else ()))
        ]

    @property
    def _below(self) -> tuple[str, ...]:
        return self.folder.relative_to(self.top).parts if self.top else ()


def _split_below(top: Path, folder: Path) -> str | None:
    """A split has its fixed place below the image folder. Anywhere else, `test` is just a name."""
    parts = folder.relative_to(top).parts
    if top.name == "rgb_anon":  # ACDC has the condition first, Dark Zurich the split
        return next((part for part in parts[:2] if _SPLIT.fullmatch(part)), None)
    if parts and parts[0] in _BDD_SETS:
        top, parts = top / parts[0], parts[1:]
    if not parts or not _SPLIT.fullmatch(parts[0]):
        return None
    beside = (path for path in visible_children(top) if path.is_dir() or path.suffix.lower() in SUFFIXES)
    return parts[0] if top.name == "leftImg8bit" or all(_SPLIT.fullmatch(path.name) for path in beside) else None
