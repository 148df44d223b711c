"""rosbag2's sqlite3 files."""

import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from tta_ros.frames.containers.base import Container, Entry, is_camera

_ROWS = "SELECT id, topic_id, timestamp FROM messages"
_LONGEST_GAP = 20_000  # rows in a row that cannot be read, before the rest is given up


class SqliteBag(Container):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # Immutable, so that nothing is written beside a recording.
        self._database = sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        try:
            self._database.execute("PRAGMA writable_schema = ON")  # or a file shorter than it says is refused whole
            topics = {row[0]: row[1:] for row in self._database.execute("SELECT id, name, type FROM topics")}
        except (sqlite3.Error, UnicodeError) as error:
            self.losses.append(f"its list of topics cannot be read ({error})")
            return
        cameras = {number: (str(name), kind) for number, (name, kind) in topics.items() if is_camera(str(kind))}
        for row, topic, time in self._rows():
            if topic in cameras and isinstance(time, int):
                self.entries.append(Entry(time, *cameras[topic], partial(self._load, row)))

    def _rows(self) -> Iterator[tuple[int, int, int]]:
        last = 0
        try:
            for row in self._database.execute(f"{_ROWS} ORDER BY id"):
                last = row[0]
                yield row
        except sqlite3.Error:
            yield from self._rows_one_by_one(last)

    def _rows_one_by_one(self, last: int) -> Iterator[tuple[int, int, int]]:
        """A search from the root of the table passes by a bad page, where a scan ends at it."""
        number, lost, failing = last, 0, False
        while (number := number + 1) < last + _LONGEST_GAP:
            try:
                row, failing = self._database.execute(f"{_ROWS} WHERE id = ?", [number]).fetchone(), False
            except sqlite3.Error:
                row, failing = None, True
            if row:
                lost, last = lost + number - last - 1, number
                yield row
        if lost or not failing:
            self.losses.append(f"it is damaged, and {lost} or more messages are lost")
        if failing:
            self.losses.append(f"it is cut short after message {last:,}")

    def _load(self, row: int) -> bytes:
        return self._database.execute("SELECT data FROM messages WHERE id = ?", [row]).fetchone()[0]


def apply_journal(path: Path) -> None:
    """Move what a write-ahead log beside `path` holds into it. For a copy, never the recording itself."""
    with closing(sqlite3.connect(path)) as database, suppress(sqlite3.DatabaseError):
        database.execute("PRAGMA wal_checkpoint")
