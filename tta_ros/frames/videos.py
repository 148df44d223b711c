"""Video files."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import av.logging
import cv2
import numpy as np

from tta_ros.errors import DataError, FrameError
from tta_ros.frames.bit_depth import BitDepth
from tta_ros.frames.pictures import check_size

_REORDER = 16  # frames by which a codec may store one out of turn
_ENCODER = {"qmin": "4", "qmax": "4", "motion_est": "zero"}  # the search for motion takes a third of the time
# Before 19, PyAV refuses a file whose tags are not UTF-8, as some dashcams' are.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
_LOST = "the video is damaged: this frame is lost, and those up to the next keyframe may be smeared"


class _Packet(NamedTuple):
    pts: Any
    dts: Any
    discarded: bool
    corrupt: bool


class VideoReader:
    """Every frame that FFmpeg can decode. `losses` tells of damage that left no trace of a frame."""

    def __init__(self, path: Path, bit_depth: int = 0) -> None:
        self._path, self._depth = path, BitDepth(bit_depth)
        with _complaints() as complaints, self._open() as stream:
            check_size(stream.codec_context.width or 1, stream.codec_context.height or 1)
            # Counted, since many containers state no count, and a cut one states too many.
            packets = [
                _Packet(p.pts, p.dts, p.is_discard, p.is_corrupt) for p in _packets(stream, complaints) if p.size
            ]
            self.rate = float(stream.average_rate or stream.guessed_rate or 25)
            self._tick, stated, demuxer = stream.time_base, stream.frames, stream.container.format.name
        times = [packet.pts for packet in packets if not packet.discarded]
        self.count, self._times = len(times), _in_order(times)
        # An AVI keeps no time of showing, and counts the frames that its writer skipped.
        self._places: dict[int | None, int] = {} if demuxer == "avi" else {t: n for n, t in enumerate(self._times)}
        held = (packets[-1].dts or 0) + 1 if packets and demuxer == "avi" else len(packets)
        faults = [text.strip() for _, source, text in complaints if source in (demuxer, "")][:1]
        if stated > held:
            faults.append(f"{stated - held} of its {stated} frames are missing")
        elif any(packet.corrupt for packet in packets):
            faults.append("some of its packets are incomplete")
        self.losses = [f"{path} is damaged or cut short: {'; '.join(faults)}"] if faults else []

    def __iter__(self) -> Iterator[tuple[int, np.ndarray | FrameError]]:
        """Each frame's time in nanoseconds, and its pixels or why it has none."""
        for index, frame in enumerate(self._in_turn()):
            timed = index < len(self._times)
            seconds = (self._times[index] - self._times[0]) * self._tick if timed else index / self.rate
            yield round(seconds * 10**9), FrameError(_LOST) if frame is None else self._rgb(frame)

    def _in_turn(self) -> Iterator[av.VideoFrame | None]:
        """After damage, a decoder gives frames out of turn. None holds a lost one's place."""
        waiting: dict[int, av.VideoFrame] = {}
        turn = 0
        for frame in self._decoded():
            if (place := self._places.get(frame.pts, turn)) >= turn:
                waiting[place] = frame
            while turn in waiting or len(waiting) > _REORDER:
                yield waiting.pop(turn, None)
                turn += 1
        yield from (waiting.get(place) for place in range(turn, self.count))

    def _decoded(self) -> Iterator[av.VideoFrame]:
        with self._open() as stream:
            for packet in _packets(stream, []):
                with suppress(av.FFmpegError):
                    yield from stream.codec_context.decode(packet if packet.size else None)

    def _rgb(self, frame: av.VideoFrame) -> np.ndarray:
        wide = frame.format.components[0].bits == 16  # any other depth is stated, and FFmpeg scales it
        rgb = self._depth.to_bytes(frame.to_ndarray(format="rgb48le" if wide else "rgb24"))
        return np.ascontiguousarray(np.rot90(rgb, round(frame.rotation / 90)))

    @contextmanager
    def _open(self) -> Iterator[Any]:
        refusal = f"{self._path} is not an image, a bag or a video that can be read"
        try:
            local = {"protocol_whitelist": "file"}  # a playlist may name other hosts
            container = av.open(f"file:{self._path.resolve()}", container_options=local, **_ANY_TAGS)
        except av.FFmpegError as error:
            unfinished = self._path.suffix.lower() in (".mp4", ".mov")
            hint = ". If its recording was cut short, it lacks its index: `untrunc` can rebuild that" * unfinished
            raise DataError(refusal + hint) from error
        with container:
            stream: Any = container.streams.best("video")
            if stream is None or stream.codec_context is None or container.format.name == "tty":  # tty is any text
                raise DataError(refusal)
            yield stream


def _in_order(times: list[Any]) -> list[int]:
    """Nothing where the times cannot be trusted: some are missing or alike, or the clock was set back."""
    if None in times or len(set(times)) < len(times):
        return []
    order = sorted(range(len(times)), key=times.__getitem__)
    return sorted(times) if all(abs(place - stored) <= _REORDER for place, stored in enumerate(order)) else []


def _packets(stream: Any, complaints: list[tuple[int, str, str]]) -> Iterator[av.Packet]:
    """The last is empty, which drains the decoder."""
    try:
        yield from (packet for packet in stream.container.demux(stream) if packet.size)
    except (av.FFmpegError, IndexError) as error:  # the second, where damage passes for a new stream
        complaints.append((av.logging.ERROR, "", str(error)))
    yield av.Packet()


@contextmanager
def _complaints() -> Iterator[list[tuple[int, str, str]]]:
    """A demuxer steps over damage, and only its log tells."""
    level = av.logging.get_level()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as log:
            yield log
    finally:
        av.logging.set_level(level)


class VideoWriter:
    """An MP4 that takes its size from its first frame."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate = path, Fraction(rate).limit_denominator(100)
        self._stream: Any = None

    def write(self, rgb: np.ndarray) -> None:
        if self._stream is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            container = av.open(f"file:{self._path.resolve()}", "w", format="mp4")
            self._stream = container.add_stream("mpeg4", self._rate, _ENCODER)
            codec = self._stream.codec_context
            codec.height, codec.width = (max(16, side - side % 2) for side in rgb.shape[:2])
        size = (self._stream.codec_context.width, self._stream.codec_context.height)
        yuv: Any = cv2.cvtColor(rgb if rgb.shape[1::-1] == size else cv2.resize(rgb, size), cv2.COLOR_RGB2YUV_I420)
        self._stream.container.mux(self._stream.encode(av.VideoFrame.from_ndarray(yuv, format="yuv420p")))

    def close(self) -> None:
        if self._stream is not None:
            with self._stream.container as container:
                container.mux(self._stream.encode())
            self._stream = None
