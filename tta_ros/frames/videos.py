"""Video files."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from tta_ros.errors import DataError
from tta_ros.frames.encodings import check_size


class VideoReader:
    def __init__(self, path: Path) -> None:
        self._capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise DataError(f"{path} is not an image, a bag or a video that can be read")
        check_size(int(self._capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT)))
        self.count = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        self.rate = self._capture.get(cv2.CAP_PROP_FPS)

    def __iter__(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each frame's time in nanoseconds, and its pixels."""
        while (read := self._capture.read())[0]:
            yield round(self._capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6), cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB)
        self._capture.release()


class VideoWriter:
    """An MP4 that takes its size from its first frame."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate = path, rate
        self._writer = cv2.VideoWriter()
        self._size = (0, 0)

    def write(self, rgb: np.ndarray) -> None:
        if not self._writer.isOpened():
            height, width = rgb.shape[:2]
            self._size = (max(16, width - width % 2), max(16, height - height % 2))  # what the codec takes
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if not self._writer.open(str(self._path), cv2.VideoWriter.fourcc(*"mp4v"), self._rate, self._size):
                raise DataError(f"cannot write the video {self._path}")
        sized = rgb if rgb.shape[1::-1] == self._size else cv2.resize(rgb, self._size)
        self._writer.write(cv2.cvtColor(sized, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        self._writer.release()
