"""MCAP files and ROS 1 bags are both a row of records, some of them packed into chunks.

Their indexes come last, and are the first thing that a power cut takes. So the records themselves are walked.
"""

import os
import re
import struct
import weakref
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from tta_ros.frames.containers.base import Container, Entry, inflated, is_camera

_WINDOW, _OVERLAP = 1 << 20, 16  # bytes searched at a time
_CHAIN = 3  # sound records in a row that show where damage ends


class FileView:
    """Sliced like bytes. A memory map would turn a bad sector into SIGBUS."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        self._size = os.fstat(self._file).st_size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        return os.pread(self._file, max(0, min(span.stop, self._size) - span.start), span.start)


View = FileView | bytes


class Record(NamedTuple):
    kind: str  # message, chunk, channel, schema or other
    start: int  # of its body
    end: int
    channel: int = 0
    time: int = 0
    codec: str = ""  # of a chunk
    checksum: int = 0  # of a chunk's records, if it has one


class RecordFile(Container):
    magic: bytes
    landmark: re.Pattern[bytes]  # found near the start of a record

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.channels: dict[int, tuple[str, str]] = {}  # topic and type
        self._file = FileView(path)
        self._messages: list[tuple[Record | None, Record]] = []
        self._packed = False  # whether a compressed chunk was met
        self._walk(self._file, len(self.magic), None)
        for chunk, message in self._messages:  # only now: the index repeats channels that damage took
            topic, kind = self.channels.get(message.channel, ("", ""))
            if is_camera(kind):
                self.entries.append(Entry(message.time, topic, kind, partial(self._load, chunk, message)))
        if unknown := sum(message.channel not in self.channels for _, message in self._messages):
            self.losses.append(f"{unknown} messages have lost their topic")
        if not self.is_finished(self._file) and not self.losses:
            self.losses.append("it was never closed, so its end may be missing")

    def parse(self, view: View, at: int) -> Record:
        """Raises ValueError, KeyError or struct.error where no record starts."""
        raise NotImplementedError

    def starts_near(self, landmark: int) -> Iterable[int]:
        return [landmark]

    def describe(self, record: Record, body: bytes) -> None:
        """Take a channel or a schema into `channels`."""
        raise NotImplementedError

    def is_finished(self, view: View) -> bool:
        raise NotImplementedError

    def _walk(self, view: View, at: int, chunk: Record | None) -> None:
        while at < len(view):
            record = self._record(view, at)
            if record and record.kind == "chunk" and not chunk:
                self._open_chunk(record)
                if not record.codec:  # its records follow in the open
                    at = record.start
                    continue
            if record and record.end <= len(view):
                self._take(view, record, chunk)
                at = record.end
                continue
            if self._messages and self._messages[-1][1].end == at and not any(view[at - 4 : at + 4]):
                self._messages.pop()  # the hole begins inside it
            # Compressed data holds stretches of plain records, which would be read twice, or torn.
            starts = self._candidates(view, at)
            resumed = next((s for s in starts if self._is_sound(view, s, self._packed and not chunk)), len(view))
            if not chunk:
                lost = f"bytes {at:,} to {resumed:,} are damaged"
                self.losses.append(lost if resumed < len(view) else f"it is cut short after byte {at:,}")
            at = resumed

    def _open_chunk(self, chunk: Record) -> None:
        whole = True
        if chunk.codec:
            self._packed = True
            content, whole = _unpacked(self._file, chunk)
            self._walk(content, 0, chunk)
        elif chunk.checksum:
            content = self._file[chunk.start : chunk.end]
        if chunk.end <= len(self._file) and (not whole or (chunk.checksum and zlib.crc32(content) != chunk.checksum)):
            self.losses.append(f"the chunk at byte {chunk.start:,} is damaged: frames in it may be missing or wrong")

    def _take(self, view: View, record: Record, chunk: Record | None) -> None:
        if record.kind == "message":
            if record.channel not in self.channels or is_camera(self.channels[record.channel][1]):
                self._messages.append((chunk, record))
        elif record.kind in ("channel", "schema"):
            try:
                self.describe(record, view[record.start : record.end])
            except (ValueError, KeyError, struct.error):
                self.losses.append("the description of a topic is damaged")

    def _record(self, view: View, at: int) -> Record | None:
        try:
            return self.parse(view, at)
        except (ValueError, KeyError, struct.error):
            return None

    def _candidates(self, view: View, after: int) -> Iterator[int]:
        for window in range(after, len(view), _WINDOW):
            for found in self.landmark.finditer(view[window : window + _WINDOW + _OVERLAP]):
                yield from (start for start in self.starts_near(window + found.start()) if start > after)

    def _is_sound(self, view: View, at: int, only_chunks: bool) -> bool:
        for count in range(_CHAIN):
            if not (record := self._record(view, at)):
                return False
            if count == 0 and (only_chunks or record.kind == "chunk"):
                return record.kind == "chunk"  # its header checks itself
            if record.end >= len(view):
                return count > 0 or record.end == len(view)
            at = record.end
        return True

    def _load(self, chunk: Record | None, message: Record) -> bytes:
        return (_unpacked(self._file, chunk)[0] if chunk else self._file)[message.start : message.end]


@lru_cache(maxsize=2)
def _unpacked(file: FileView, chunk: Record) -> tuple[bytes, bool]:
    return inflated(file[chunk.start : chunk.end], chunk.codec)
