"""A state file's keeper: one process writes at a time, and what it replaces goes into a bounded history."""

import fcntl
import logging
import os
from collections.abc import Mapping
from datetime import date, datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING

from tta_ros.config import NodeSettings
from tta_ros.domains import state
from tta_ros.errors import StateError
from tta_ros.files import write_atomically
from tta_ros.storage import Stored

if TYPE_CHECKING:
    from tta_ros.segmenter import Segmenter

RECENT = 4  # states that the history holds besides each day's last
_DAY, _HOUR = len("2000-01-01"), len("2000-01-01_00")  # of an entry's name


class InUse(StateError):
    """Another process keeps the file."""


class StateFile:
    """To carry a state on, enter it, `load`, and later `write`: nobody else can write in between."""

    def __init__(self, path: str | Path, history_days: int = NodeSettings.history_days) -> None:
        self.path = Path(os.path.realpath(Path(path).expanduser()))  # one lock, however the file is reached
        self.folder = self.path.with_name(f"{self.path.name}.history")
        self._days = history_days
        self._lock: IO[str] | None = None
        self._written = ""  # the entry that our last write would become

    def __enter__(self) -> "StateFile":
        self.lock()
        return self

    def __exit__(self, *_: object) -> None:
        self.unlock()

    def lock(self) -> None:
        """The kernel lets go when the process ends, however it ends."""
        if self._lock:
            return
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = self.path.with_name(f".{self.path.name}.lock").open("a")  # each save replaces the file itself
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self.unlock()
            if isinstance(error, BlockingIOError):
                raise InUse(f"the state file {self.path} is in use by another node or command") from None
            raise StateError(f"cannot write the state file {self.path}: {error}") from error

    def unlock(self) -> None:
        if self._lock:
            self._lock.close()
        self._lock = None

    def load(self, segmenter: "Segmenter") -> None:
        """A file that is not there yet, or is empty, is a fresh start."""
        if self._entry():
            segmenter.load(self.path)

    def write(self, snapshot: Stored) -> None:
        """The history gets each hour's last save, and any state that somebody else wrote."""
        self.lock()
        if self._entry() != self._written or self._written[:_HOUR] != _name(datetime.now())[:_HOUR]:
            self.archive()
        state.write(snapshot, self.path)
        self._written = self._entry()

    def rename(self, names: Mapping[int, str]) -> None:
        self.lock()
        Stored.read(self.path, state.KIND)
        self._copy()  # under the date that it was learned
        state.rename_in_file(self.path, names)

    def history(self) -> list[str]:
        """When each earlier state was saved, in local time, oldest first."""
        return sorted(path.stem for path in self.folder.glob("????-??-??_??-??-??.???.safetensors"))

    def archive(self) -> None:
        """Put the file as it is into the history. A fault here must not cost the save that follows."""
        try:
            if self._days:
                self._prune(sparing=self._copy())
        except OSError as error:
            logging.getLogger("tta_ros").warning("Cannot keep the history in %s: %s", self.folder, error.strerror)

    def restore(self, when: str) -> str:
        """Go back to the last state of a day or an hour, or to the last before today. Returns its name."""
        self.lock()
        names = sorted({*self.history(), self._entry()} - {""})
        if when == "yesterday":
            found = [name for name in names if name < date.today().isoformat()]
        else:
            found = [name for name in names if name.startswith(when)]
        if not found:
            raise StateError(f"{self.path} has no state from '{when}'; it has {', '.join(names) or 'none'}")
        if found[-1] != self._entry():
            stored = Stored.read(self._path_of(found[-1]), state.KIND)
            self._copy()  # so that this can be undone
            stored.write(self.path)
        return found[-1]

    def _entry(self) -> str:
        """The file's name in the history, or nothing if there is nothing to keep."""
        saved = os.path.isfile(self.path) and self.path.stat().st_size  # noqa: PTH113 (Path's raises if forbidden)
        return _name(datetime.fromtimestamp(self.path.stat().st_mtime)) if saved else ""

    def _path_of(self, name: str) -> Path:
        return self.folder / f"{name}.safetensors"

    def _copy(self) -> str:
        if name := self._entry():
            write_atomically(self._path_of(name), self.path.read_bytes())
        return name

    def _prune(self, sparing: str) -> None:
        """Days of use are counted, so neither a month in the garage nor a wrong clock empties the history."""
        names = self.history()
        last_of_each_day = list({name[:_DAY]: name for name in names}.values())
        for name in set(names) - {sparing, *names[-RECENT:], *last_of_each_day[-self._days - 1 :]}:
            self._path_of(name).unlink()


def _name(when: datetime) -> str:
    return f"{when:%Y-%m-%d_%H-%M-%S.%f}"[:-3]
