"""One camera's ends of the node: its newest frame comes in, and the result goes out."""

import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node
from std_msgs.msg import Header

from tta_ros.config import NodeSettings
from tta_ros.errors import FrameError
from tta_ros.frames.encodings import Decoder
from tta_ros.ros.health import ERROR, LEVELS, WARN, Health, quality_figures, summarise
from tta_ros.ros.inputs import CameraInput
from tta_ros.ros.messages import seconds
from tta_ros.ros.outputs import Outputs
from tta_ros.segmenter import Input, Result, Segmenter

LOG_PERIOD = 10.0  # seconds between messages of one kind
STALE_IS_ERROR = 5  # times stale_after
LATE, RECORDED = 1.0, 120.0  # seconds of age. A stamp older than that is from another clock, as in a replayed bag


class Taken(NamedTuple):
    frame: Input
    header: Header
    arrival: float


class Camera:
    def __init__(self, node: Node, name: str, segmenter: Segmenter, bit_depth: int, wake: Callable[[], object]) -> None:
        """`wake` is called when a frame begins to wait."""
        self._node, self.name, self._segmenter, self._wake = node, name, segmenter, wake
        self._prefix = f"{name}/" if name else ""
        self.outputs = Outputs(node, f"~/{self._prefix}", segmenter.classes)
        self.input: CameraInput | None = None
        self.health = Health()
        self._decode = Decoder(bit_depth)
        self._lock = threading.Lock()
        self._waiting: tuple[Any, float, int] | None = None  # the message, its arrival, and how many it displaced
        self._latest: Result | None = None
        self._logged: dict[str, float] = {}

    def start(self, settings: NodeSettings, topic: str | None) -> None:
        self.health.last_arrival, self._waiting = time.monotonic(), None
        self.input = CameraInput(self._node, topic or f"{self._prefix}image", settings.transport, self._receive)

    def stop(self) -> None:
        if self.input:
            self.input.close()
        self.input = None

    def take(self) -> Taken | None:
        with self._lock:
            waiting, self._waiting = self._waiting, None
        if waiting is None:
            return None
        message, arrival, skipped = waiting
        stamp = seconds(message.header)
        late = stamp > 0 and LATE < self._age(stamp) < RECORDED
        try:
            return Taken(Input(self._decode(message), self.name, stamp, skipped, late), message.header, arrival)
        except Exception as error:
            self.failed(error)
            return None

    def publish(self, taken: Taken, result: Result) -> None:
        self.outputs.publish_mask(result, taken.header)
        latency, self._latest = time.monotonic() - taken.arrival, result
        self.health.served(latency, self._age(taken.frame.stamp))
        if latency * (rate := self._segmenter.pacer.target_rate) > 1:
            text = f"a mask took {1000 * latency:.0f} ms, past the {1000 / rate:.0f} ms of the target rate"
            self.health.fault("missed_deadlines", WARN, text)
        self.outputs.publish_rest(result, taken.frame.rgb, taken.header)

    def failed(self, error: Exception) -> None:
        if isinstance(error, FrameError):
            self._fault("bad_frames", WARN, f"bad frame: {error}")
        else:
            self._fault("failures", ERROR, f"could not segment a frame: {type(error).__name__}: {error}")

    def status(self, name: str, stale_after: float) -> DiagnosticStatus:
        problems, silence = self.health.problems(), time.monotonic() - self.health.last_arrival
        values, latest = {**self.health.figures(), "domain": ""}, self._latest
        if self.input and silence > stale_after:
            text = f"no frame for {silence:.0f} s: {self.input.why_silent()}"
            problems.append((ERROR if silence > STALE_IS_ERROR * stale_after else WARN, text))
            self._log("silence", text)
        if latest:
            values |= {"domain": latest.domain_name, "condition": latest.condition, **quality_figures(latest)}
            values |= {"strength": latest.strength, "strength_reason": latest.strength_reason}
            if self.input and latest.reason:
                problems.append((LEVELS[latest.status], f"{latest.status}: {latest.reason}"))
        return summarise(f"{name}: {self.name or 'camera'}", problems, "running" if self.input else "inactive", values)

    def _receive(self, message: Any) -> None:
        self.health.arrived()
        with self._lock:
            displaced = self._waiting
            self._waiting = message, time.monotonic(), displaced[2] + 1 if displaced else 0
        self.health.counts["dropped"] += displaced is not None
        self._wake()

    def _age(self, stamp: float) -> float:
        return self._node.get_clock().now().nanoseconds / 1e9 - stamp

    def _fault(self, kind: str, level: bytes, text: str) -> None:
        self.health.fault(kind, level, text)
        self._log(kind, text)

    def _log(self, kind: str, text: str) -> None:
        """Throttled here, since rclpy throttles by line of code, for all cameras at once."""
        if time.monotonic() - self._logged.get(kind, -LOG_PERIOD) >= LOG_PERIOD:
            self._logged[kind] = time.monotonic()
            self._node.get_logger().warning(f"{self._prefix}image: {text}")
