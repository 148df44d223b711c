"""Room in /dev/shm, where each Fast DDS process makes a segment to publish from. Docker gives it 64 MB in all."""

import atexit
import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tta_ros.ros.transport import VARIABLES

FOLDER = Path("/dev/shm")
SEGMENT = 25_000_000  # bytes, in our profiles: a 4K frame, or four at 1080p
_MARK = "_tta_ros"  # beside a segment that a node of ours made
_SIZE = re.compile(rb"(?<=<segment_size>)\s*\d+\s*(?=</segment_size>)")


def shortage() -> str:
    """Why large frames may be lost, or nothing."""
    total, free = _space()
    if free >= SEGMENT:
        return ""
    return (
        f"{FOLDER} has {free // 2**20} of {total // 2**20} MB free, too little for another publisher of large frames. "
        "In Docker, pass --ipc host or --shm-size 1g"
    )


@contextmanager
def making_room() -> Iterator[str]:
    """Make the node in here, and its segment fits. Yields the shortage that there was."""
    _remove_dead_segments()
    total, free = _space()
    room = max(min(total // 5, free // 2), 2**19)  # the cameras' drivers need theirs; the floor is Fast DDS's default
    profiles = {name: os.environ[name] for name in VARIABLES if os.access(os.environ.get(name, ""), os.R_OK)}
    with tempfile.TemporaryDirectory() as scratch:
        for name, path in profiles.items():
            text = Path(path).read_bytes()
            if (fitted := _SIZE.sub(lambda size: b"%d" % min(int(size[0]), room), text)) != text:
                Path(scratch, name).write_bytes(fitted)
                os.environ[name] = str(Path(scratch, name))
        try:
            yield shortage()
        finally:
            os.environ.update(profiles)
    _mark_own_segments()


def _space() -> tuple[int, int]:
    """Total and free bytes."""
    total, _, free = shutil.disk_usage(FOLDER) if FOLDER.is_dir() else (0, 0, 0)
    return total, free


def _mark_own_segments() -> None:
    """Fast DDS holds a lock file open for each segment that it makes."""
    for descriptor in Path("/proc/self/fd").iterdir():
        lock = descriptor.resolve()
        if lock.parent == FOLDER and re.fullmatch(r"fast(rtps|dds)_[0-9a-f]{16}_el", lock.name):
            with suppress(OSError):
                (mark := lock.with_name(lock.name.removesuffix("_el") + _MARK)).touch()
                atexit.register(mark.unlink, missing_ok=True)


def _remove_dead_segments() -> None:
    """A killed node leaves its segment behind, so respawning would fill the memory."""
    for mark in FOLDER.glob(f"*{_MARK}"):
        segment = str(mark).removesuffix(_MARK)
        with suppress(OSError), Path(f"{segment}_el").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for ending in ("", "_el", _MARK):
                Path(segment + ending).unlink(missing_ok=True)
