"""The files that make up a bag. metadata.yaml is not needed: an interrupted recording has none."""

import re
import shutil
import tempfile
from pathlib import Path

from tta_ros.frames.containers.base import Container, inflate
from tta_ros.frames.containers.mcap import Mcap
from tta_ros.frames.containers.ros1 import Ros1Bag
from tta_ros.frames.containers.sqlite import SqliteBag, apply_journal
from tta_ros.frames.folders import SUFFIXES, visible_children

_CONTAINERS: dict[str, type[Container]] = {".db3": SqliteBag, ".mcap": Mcap, ".bag": Ros1Bag, ".active": Ros1Bag}


def bag_parts(path: Path) -> list[Path]:
    """Nothing if this is no bag."""
    if not path.is_dir():
        return [path] if _container(path) else []
    children = visible_children(path)
    parts = [child for child in children if _container(child) and child.is_file()]
    # A part may lie beside its own compressed copy.
    parts = [part for part in parts if part.suffix != ".zstd" or part.with_suffix("") not in parts]
    if ros2 := [part for part in parts if _container(part) is not Ros1Bag]:
        return ros2
    return [] if any(child.is_dir() or child.suffix.lower() in SUFFIXES for child in children) else parts


def missing_parts(path: Path) -> list[str]:
    """Those that metadata.yaml lists, and the folder lacks."""
    if not (metadata := path / "metadata.yaml").is_file():
        return []
    listed = re.findall(r"^ +- (?!path:)['\"]?(.+\.(?:db3|mcap))\b", metadata.read_text("utf-8", "replace"), re.M)
    present = {part.name.removesuffix(".zstd") for part in bag_parts(path)}
    missing = [Path(name).name for name in listed if Path(name).name not in present]
    return missing if len(present) < len(listed) else []  # else they were only renamed


def open_part(path: Path) -> Container:
    container, journal = _container(path), path.with_name(f"{path.name[:251]}-wal")
    assert container
    if path.suffix.lower() != ".zstd" and not (journal.is_file() and journal.stat().st_size):
        return container(path)
    with tempfile.TemporaryDirectory() as scratch:  # the open file outlives its name, and no crash leaves it behind
        copy, whole = Path(scratch, "part"), True
        if journal.is_file():
            shutil.copyfile(path, copy)
            shutil.copyfile(journal, f"{copy}-wal")
            apply_journal(copy)
        else:
            with path.open("rb") as packed, copy.open("wb") as plain:
                whole = inflate(packed, "zstd", plain.write)
        part = container(copy)
    if not whole:
        part.losses.insert(0, "its compressed data is damaged or ends early")
    return part


def _container(path: Path) -> type[Container] | None:
    return _CONTAINERS.get(Path(path.name.lower().removesuffix(".zstd")).suffix)
