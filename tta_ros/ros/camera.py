"""One camera's way through the node: message in, mask out, then learning."""

import time
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node

from tta_ros.config import NodeSettings
from tta_ros.errors import FrameError
from tta_ros.frames.encodings import decode_message
from tta_ros.ros.health import ERROR, WARN, Health, summarise
from tta_ros.ros.inputs import CameraInput
from tta_ros.ros.messages import seconds
from tta_ros.ros.outputs import Outputs
from tta_ros.ros.worker import Worker
from tta_ros.segmenter import Segmenter

LOG_PERIOD = 10.0  # seconds between messages of one kind
STALE_IS_ERROR = 5  # times stale_after


class Camera:
    def __init__(self, node: Node, name: str, segmenter: Segmenter, worker: Worker) -> None:
        self._node, self.name, self._segmenter, self._worker = node, name, segmenter, worker
        self._prefix = f"{name}/" if name else ""
        self.outputs = Outputs(node, f"~/{self._prefix}", segmenter.classes)
        self.input: CameraInput | None = None
        self.health = Health()
        self.figures: dict[str, float] = {}
        self._logged: dict[str, float] = {}

    def start(self, settings: NodeSettings, topic: str | None) -> None:
        self.health.last_arrival = time.monotonic()
        self.input = CameraInput(self._node, topic or f"{self._prefix}image", settings.transport, self._receive)

    def stop(self) -> None:
        if self.input:
            self.input.close()
        self.input = None

    def status(self, name: str, stale_after: float) -> DiagnosticStatus:
        problems, silence = self.health.problems(), time.monotonic() - self.health.last_arrival
        if self.input and silence > stale_after:
            text = f"no frame for {silence:.0f} s: {self.input.why_silent()}"
            problems.append((ERROR if silence > STALE_IS_ERROR * stale_after else WARN, text))
            self._log("silence", text)
        values = {**self.health.figures(), "domain": self.outputs.domain_name or "", **self.figures}
        return summarise(f"{name}: {self.name or 'camera'}", problems, "running" if self.input else "inactive", values)

    def _receive(self, message: Any) -> None:
        self.health.arrived()
        self.health.counts["dropped"] += self._worker.offer(self.name, partial(self._serve, message, time.monotonic()))

    def _serve(self, message: Any, arrival: float) -> None:
        try:
            rgb = decode_message(message)
            stamp = seconds(message.header)
            result = self._segmenter.predict(rgb, self.name, stamp)
            self.outputs.publish_mask(result, message.header)
            self._time(stamp, time.monotonic() - arrival)
            self.outputs.publish_rest(result, rgb, message.header)
            self.figures = self._segmenter.method.report()
            self._segmenter.learn()
        except FrameError as error:
            self._fault("bad_frames", WARN, f"bad frame: {error}")
        except Exception as error:  # whatever it was, the next frame must be served
            self._fault("failures", ERROR, f"could not segment a frame: {type(error).__name__}: {error}")

    def _time(self, stamp: float, latency: float) -> None:
        self.health.served(latency, self._node.get_clock().now().nanoseconds / 1e9 - stamp)
        if latency * (rate := self._segmenter.pacer.target_rate) > 1:
            text = f"a mask took {1000 * latency:.0f} ms, past the {1000 / rate:.0f} ms of the target rate"
            self.health.fault("missed_deadlines", WARN, text)

    def _fault(self, kind: str, level: bytes, text: str) -> None:
        self.health.fault(kind, level, text)
        self._log(kind, text)

    def _log(self, kind: str, text: str) -> None:
        """Throttled here, since rclpy throttles by line of code, for all cameras at once."""
        if time.monotonic() - self._logged.get(kind, -LOG_PERIOD) >= LOG_PERIOD:
            self._logged[kind] = time.monotonic()
            self._node.get_logger().warning(f"{self._prefix}image: {text}")
