"""MCAP, rosbag2's default since Iron."""

import re
import struct
from pathlib import Path

from tta_ros.frames.containers.records import Record, RecordFile, View

_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _LAST = 3, 4, 5, 6, 15
_LONGEST = 2**32


class Mcap(RecordFile):
    magic = b"\x89MCAP0\r\n"
    landmark = re.compile(rb"[\x03-\x07](?=.{4}\0{4})", re.DOTALL)  # an opcode and a length

    def __init__(self, path: Path) -> None:
        self._schemas: dict[int, str] = {}
        super().__init__(path)

    def parse(self, view: View, at: int) -> Record:
        head = view[at : at + 64]
        if head.startswith(self.magic):
            return Record("other", at, at + len(self.magic))
        opcode, length = struct.unpack_from("<BQ", head)
        start, end = at + 9, at + 9 + length
        if not 0 < opcode <= _LAST or not (22 if opcode == _MESSAGE else 4) <= length < _LONGEST:
            raise ValueError
        if opcode == _MESSAGE:
            channel, _, time = struct.unpack_from("<HIQ", head, 9)
            return Record("message", start + 22, end, channel, time)
        if opcode == _CHUNK:
            checksum, codec = struct.unpack_from("<I", head, 33)[0], _text(head, 37)
            if struct.unpack_from("<Q", head, 41 + len(codec))[0] != length - 40 - len(codec):
                raise ValueError
            return Record("chunk", start + 40 + len(codec), end, codec=codec, checksum=checksum)
        return Record({_SCHEMA: "schema", _CHANNEL: "channel"}.get(opcode, "other"), start, end)

    def describe(self, record: Record, body: bytes) -> None:
        number, schema = struct.unpack_from("<HH", body)
        if record.kind == "schema":
            self._schemas[number] = _text(body, 2)
        else:
            self.channels[number] = _text(body, 4), self._schemas[schema] if schema else ""

    def is_finished(self, view: View) -> bool:
        return view[max(0, len(view) - len(self.magic)) : len(view)] == self.magic


def _text(content: bytes, at: int) -> str:
    (length,) = struct.unpack_from("<I", content, at)
    return struct.unpack_from(f"{length}s", content, at + 4)[0].decode()
