"""What the containers have in common."""

import bz2
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

RAW, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
VIDEO = ("FFMPEGPacket", "CompressedVideo", "theora_image_transport/msg/Packet")  # how these types' names end
_OPENERS: dict[str, Callable[[BinaryIO], Any]] = {"zstd": zstd.open, "lz4": lz4.frame.open, "bz2": bz2.open}
_PIECE = 1 << 16


class Entry(NamedTuple):
    """A camera's message, not yet read."""

    time: int  # when it was recorded, in nanoseconds
    topic: str
    kind: str
    load: Callable[[], bytes]


class Container:
    """Opening one lists its `entries`, and says in `losses` what could not be read."""

    serialisation = "cdr"

    def __init__(self, path: Path) -> None:
        self.entries: list[Entry] = []
        self.losses: list[str] = []


def is_camera(kind: str) -> bool:
    return kind in (RAW, COMPRESSED) or kind.endswith(VIDEO)


def inflate(file: BinaryIO, codec: str, write: Callable[[bytes], object]) -> bool:
    """Write all that precedes any damage. True if there was none."""
    whole = False

    def pieces() -> Iterator[bytes]:
        nonlocal whole
        with suppress(EOFError, OSError, RuntimeError, KeyError, zstd.ZstdError), _OPENERS[codec](file) as stream:
            while piece := stream.read1(_PIECE):
                yield piece
            whole = True

    for piece in pieces():  # apart, so that a full disk is not taken for damage
        write(piece)
    return whole


def inflated(content: bytes, codec: str) -> tuple[bytes, bool]:
    whole = inflate(io.BytesIO(content), codec, (result := io.BytesIO()).write)
    return result.getvalue(), whole
