"""Writing results without ever losing what was there."""

import fcntl
import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tta_ros.errors import DataError

LOCK_FILE = ".tta_ros.lock"


def refuse_existing(path: Path, overwrite: bool, ignore: str = "") -> None:
    occupied = (
        any(child.name not in (ignore, LOCK_FILE) for child in path.iterdir()) if path.is_dir() else path.exists()
    )
    if occupied and not overwrite:
        raise DataError(f"{path} already exists: choose another path, or pass --overwrite")


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Be the one command that writes into `folder`. The lock dies with its process."""
    made, path = not folder.exists(), folder / LOCK_FILE
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            ours = os.path.samestat(os.fstat(lock.fileno()), path.stat())  # its last holder may just have removed it
        except (BlockingIOError, FileNotFoundError):
            ours = False
        if not ours:
            raise DataError(f"another command is writing to {folder}: wait for it, or choose another folder")
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            if made:
                with suppress(OSError):
                    folder.rmdir()  # if nothing came of it


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a full disk, the path holds either its old content or the new, whole."""
    path = path.resolve()  # write through a symlink instead of replacing it
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")  # one name, so that crashes leave no litter
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        os.fsync(folder)  # the rename itself must survive a power cut
    finally:
        draft.unlink(missing_ok=True)
        os.close(folder)


def write_json(path: Path, content: Any) -> None:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return [plain(item) for item in value]
        return None if isinstance(value, float) and math.isnan(value) else value  # JSON has no NaN

    write_atomically(path, json.dumps(plain(content), indent=1, default=str).encode())
