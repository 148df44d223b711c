"""Camera topics in ROS 1 and ROS 2 bags, without ROS."""

import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from tta_ros.errors import DataError, FrameError, unknown
from tta_ros.frames.containers.base import COMPRESSED, RAW, VIDEO, Entry, inflated
from tta_ros.frames.containers.parts import bag_parts, missing_parts, open_part
from tta_ros.frames.encodings import REPUBLISH, is_depth
from tta_ros.frames.folders import encode

_ZSTD = b"\x28\xb5\x2f\xfd"  # no CDR message starts so
_MOST_LOSSES = 5  # named for each part


class BagReader:
    """One camera's messages in the order of time, with a FrameError for each damaged one.

    `topic` is needed only when the bag has several. `losses` tells of damage that left no message.
    """

    def __init__(self, path: Path, topic: str | None = None) -> None:
        self.losses = [f"{path / name} is missing" for name in missing_parts(path)]
        topics: dict[str, list[tuple[Entry, str]]] = defaultdict(list)
        for file in bag_parts(path):
            part = open_part(file)
            if losses := part.losses[:_MOST_LOSSES] + ["and more"] * (len(part.losses) > _MOST_LOSSES):
                self.losses.append(f"{file}: {'; '.join(losses)}")
            for entry in part.entries:
                topics[entry.topic].append((entry, part.serialisation))
        if self.losses and not topics:
            raise DataError(f"no frame is left to read. {'. '.join(self.losses)}")
        self._ros1, self._ros2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)
        videos = [name for name, entries in topics.items() if entries[0][0].kind.endswith(VIDEO)]
        depth = [name for name, entries in topics.items() if name not in videos and self._is_depth(entries)]
        self.topic = _choose(path, topic, sorted(topics.keys() - {*depth, *videos}), depth, videos)
        self._entries = sorted(topics[self.topic], key=lambda pair: pair[0].time)
        self.count = len(self._entries)
        self.rate = (self.count - 1) * 1e9 / max(self._entries[-1][0].time - self._entries[0][0].time, 1)

    def __iter__(self) -> Iterator[Any]:
        return self.spread(self.count)

    def spread(self, count: int) -> Iterator[Any]:
        """At most `count`, evenly spaced."""
        return (self._read(*pair) for pair in self._entries[:: -(-self.count // count)])

    def _is_depth(self, entries: list[tuple[Entry, str]]) -> bool:
        messages = (self._read(*pair) for pair in entries)
        return next((is_depth(message) for message in messages if not isinstance(message, FrameError)), False)

    def _read(self, entry: Entry, serialisation: str) -> Any:
        try:
            data = entry.load()
            if serialisation == "ros1":
                return self._ros1.deserialize_ros1(data, entry.kind)
            return self._ros2.deserialize_cdr(inflated(data, "zstd")[0] if data[:4] == _ZSTD else data, entry.kind)
        except MemoryError:
            raise
        except Exception as error:  # damaged bytes raise every kind there is
            return FrameError(f"the message is damaged or cut short ({error})")


def _choose(path: Path, topic: str | None, cameras: list[str], depth: list[str], videos: list[str]) -> str:
    spellings = [topic, f"/{topic}", topic.lstrip("/")] if topic else []
    if any(name in depth for name in spellings):
        raise DataError(f"{topic} is a depth topic: segmentation needs a colour or grey camera")
    if video := next((name for name in videos if name in spellings or not cameras), None):
        raise DataError(f"{video} is encoded video, such as H.264, not pictures: play the bag and {REPUBLISH}")
    if not cameras:
        raise DataError(f"{path} has no camera topic" + (f", only depth: {', '.join(depth)}" if depth else ""))
    if topic:
        if chosen := next((name for name in spellings if name in cameras), None):
            return chosen
        raise DataError(unknown("camera topic", topic, cameras))
    if len(cameras) > 1:
        raise DataError(f"{path} has several cameras; choose one with --topic: {', '.join(cameras)}")
    return cameras[0]


def write_bag(path: Path, frames: Iterable[np.ndarray], topic: str, rate: float, codec: str = "raw") -> int:
    """Write sqlite3 at version 8, the newest that Humble plays. `codec` is raw, jpeg or png. Returns the count."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    types: dict[str, Any] = store.types
    kind = RAW if codec == "raw" else COMPRESSED
    index = -1
    with _writer(path) as bag:
        connection = bag.add_connection(topic if codec == "raw" else f"{topic}/compressed", kind, typestore=store)
        for index, rgb in enumerate(frames):
            stamp = 10**9 + round(index * 1e9 / rate)  # ROS takes time zero for "no clock yet"
            header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9)), "camera")
            if codec == "raw":
                height, width = rgb.shape[:2]
                message = types[RAW](header, height, width, "rgb8", 0, 3 * width, rgb.ravel())
            else:
                data = np.frombuffer(encode(rgb, f".{codec}"), np.uint8)
                message = types[COMPRESSED](header, f"rgb8; {codec} compressed bgr8", data)
            bag.write(connection, stamp, store.serialize_cdr(message, kind))
    return index + 1


@contextmanager
def _writer(path: Path) -> Iterator[Writer]:
    """rosbags puts the path into a URI as it is, where '?', '#' and '%' would send the frames elsewhere."""
    folder, name = os.open(path.parent, os.O_RDONLY), re.sub(r"[^\w .-]", "_", path.name)[:50]
    try:
        with Writer(Path(f"/proc/self/fd/{folder}", name), version=8) as bag:
            yield bag
        path.with_name(name).rename(path)
    except sqlite3.Error as error:
        raise DataError(f"cannot write the bag: {error}") from error
    finally:
        os.close(folder)
