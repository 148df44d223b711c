"""ROS 1 bags, format 2.0."""

import re
import struct
from collections.abc import Iterable

from tta_ros.frames.containers.records import Record, RecordFile, View

_MESSAGE, _CHUNK, _CONNECTION = b"\2", b"\5", b"\7"
_LONGEST_HEADER = 4096


class Ros1Bag(RecordFile):
    serialisation = "ros1"
    magic = b"#ROSBAG V2.0\n"
    landmark = re.compile(rb"\x04\0\0\0op=")

    def parse(self, view: View, at: int) -> Record:
        fields, start, end = _header(view, at)
        if fields[b"op"] == _CHUNK:
            codec = fields[b"compression"].decode().replace("none", "")
            return Record("chunk", start, end if end > start else len(view), codec=codec)  # an open one has no length
        if fields[b"op"] == _MESSAGE:
            channel, seconds, nanoseconds = struct.unpack("<III", fields[b"conn"] + fields[b"time"])
            return Record("message", start, end, channel, seconds * 10**9 + nanoseconds)
        return Record("channel", at, end) if fields[b"op"] == _CONNECTION else Record("other", start, end)

    def starts_near(self, landmark: int) -> Iterable[int]:
        return range(landmark - 48, landmark - 3)  # other fields may precede `op`

    def describe(self, record: Record, body: bytes) -> None:
        fields, start, _ = _header(body, 0)
        kind = _fields(body[start:])[b"type"].decode().replace("/", "/msg/")
        self.channels[struct.unpack("<I", fields[b"conn"])[0]] = fields[b"topic"].decode(), kind

    def is_finished(self, view: View) -> bool:
        return re.search(rb"index_pos=\0{8}", view[0:_LONGEST_HEADER]) is None


def _header(view: View, at: int) -> tuple[dict[bytes, bytes], int, int]:
    """Its fields, and where the record's body starts and ends."""
    (length,) = struct.unpack("<I", view[at : at + 4])
    if length > _LONGEST_HEADER:
        raise ValueError
    header, size = struct.unpack(f"<{length}sI", view[at + 4 : at + 8 + length])
    return _fields(header), at + 8 + length, at + 8 + length + size


def _fields(content: bytes) -> dict[bytes, bytes]:
    fields, at = {}, 0
    while at < len(content):
        (length,) = struct.unpack_from("<I", content, at)
        name, value = struct.unpack_from(f"{length}s", content, at + 4)[0].split(b"=", 1)
        fields[name], at = value, at + 4 + length
    return fields
