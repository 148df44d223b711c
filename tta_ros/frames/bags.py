"""Camera topics in ROS 1 and ROS 2 bags, without ROS."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import apsw
import numpy as np
from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.rosbag1 import ReaderError as Ros1Error
from rosbags.rosbag2 import ReaderError as Ros2Error
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from tta_ros.errors import DataError, unknown
from tta_ros.frames.encodings import is_depth
from tta_ros.frames.folders import encode, visible_children

RAW, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_REPAIRS = {".bag": "rosbag reindex", ".active": "rosbag reindex", ".mcap": "mcap recover", ".db3": "sqlite3 .recover"}


def bag_parts(path: Path) -> list[Path]:
    """What to open, in order; nothing if this is no bag. An interrupted recording has no metadata.yaml."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in _REPAIRS else []
    if (path / "metadata.yaml").exists() and any(path.glob("*.zstd")):
        return [path]
    files = [file for file in visible_children(path) if file.suffix in (".db3", ".mcap")]
    return [path] if files and (path / "metadata.yaml").exists() else files


class BagReader:
    """One camera's messages. `topic` is needed only when the bag has several."""

    def __init__(self, path: Path, topic: str | None = None) -> None:
        self._path = path
        with self._open() as bag:
            images = {name: info for name, info in bag.topics.items() if info.msgtype in (RAW, COMPRESSED)}
            firsts = {name: next(self._read(bag, name), None) for name in images}
            depth = [name for name, first in firsts.items() if first is not None and is_depth(first)]
            cameras = [name for name, first in firsts.items() if first is not None and name not in depth]
            self.topic = _choose(path, topic, cameras, depth)
            self.count = images[self.topic].msgcount
            self.compressed = images[self.topic].msgtype == COMPRESSED
            self.rate = (self.count - 1) * 1e9 / max(bag.duration, 1)

    def __iter__(self) -> Iterator[Any]:
        with self._open() as bag:
            yield from self._read(bag, self.topic)

    @staticmethod
    def _read(bag: AnyReader, topic: str) -> Iterator[Any]:
        for connection, _, data in bag.messages(bag.topics[topic].connections):
            yield bag.deserialize(data, connection.msgtype)

    @contextmanager
    def _open(self) -> Iterator[AnyReader]:
        try:
            bag = AnyReader(bag_parts(self._path), default_typestore=get_typestore(Stores.ROS2_HUMBLE))
            bag.open()
            with closing(bag):
                yield bag
        except (AnyReaderError, Ros1Error, Ros2Error, apsw.Error) as error:
            files = visible_children(self._path) if self._path.is_dir() else [self._path]
            repair = next(_REPAIRS[file.suffix.lower()] for file in files if file.suffix.lower() in _REPAIRS)
            raise DataError(f"{self._path} is damaged or was cut short ({error}): try `{repair}` on it") from error


def _choose(path: Path, topic: str | None, cameras: list[str], depth: list[str]) -> str:
    spellings = [topic, f"/{topic}", topic.lstrip("/")] if topic else []
    if any(name in depth for name in spellings):
        raise DataError(f"{topic} is a depth topic: segmentation needs a colour or grey camera")
    if not cameras:
        raise DataError(f"{path} has no camera topic" + (f", only depth: {', '.join(depth)}" if depth else ""))
    if topic:
        if chosen := next((name for name in spellings if name in cameras), None):
            return chosen
        raise DataError(unknown("camera topic", topic, cameras))
    if len(cameras) > 1:
        raise DataError(f"{path} has several cameras; choose one with --topic: {', '.join(cameras)}")
    return cameras[0]


def write_bag(path: Path, frames: Iterable[np.ndarray], topic: str, rate: float, codec: str = "raw") -> None:
    """Write sqlite3 at version 8, the newest that Humble plays. `codec` is raw, jpeg or png."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    types: dict[str, Any] = store.types
    kind = RAW if codec == "raw" else COMPRESSED
    with Writer(path, version=8) as bag:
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
