"""The other end of the wire: starts a real node, plays it frames and collects its answers."""

import itertools
import json
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeVar

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor
from rclpy.time import Time
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from tta_ros.errors import TtaError
from tta_ros.ros import qos
from tta_ros.ros.messages import image_message, seconds

T = TypeVar("T")
PATIENCE = 120.0  # seconds


@contextmanager
def node_process(
    *ros_arguments: str, log: IO[Any] | int | None = None, **parameters: Any
) -> Iterator[subprocess.Popen]:
    assignments = itertools.chain(*(("-p", f"{name}:={json.dumps(value)}") for name, value in parameters.items()))
    command = [sys.executable, "-m", "tta_ros", "node", "--ros-args", *ros_arguments, *assignments]
    with subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


class Client:
    """A camera and a listener for the node in `namespace`."""

    def __init__(
        self, namespace: str, process: subprocess.Popen | None = None, camera: str = "", reliable: bool = True
    ) -> None:
        self._process, self._context = process, Context()
        self._context.init(args=[])
        self.node = rclpy.create_node("client", namespace=namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        prefix = f"{camera}/" if camera else ""
        self.camera = self.node.create_publisher(Image, f"{prefix}image", qos.camera(reliable))
        self.masks = self.listen(Image, f"segmentation/{prefix}mask")
        self.domains = self.listen(DiagnosticArray, f"segmentation/{prefix}domain")
        self.grades = self.listen(DiagnosticArray, f"segmentation/{prefix}quality")

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()

    def listen(self, kind: Any, topic: str, profile: Any = qos.EVENTS) -> deque[Any]:
        inbox: deque[Any] = deque(maxlen=100)
        self.node.create_subscription(kind, topic, lambda message: inbox.append(message), profile)
        return inbox

    def spin(self, timeout: float) -> None:
        """Take in at most one message."""
        self._executor.spin_once(timeout_sec=max(timeout, 0))

    def wait(self, condition: Callable[[], T], timeout: float = PATIENCE) -> T:
        deadline = time.monotonic() + timeout
        while not (outcome := condition()):
            if self._process and self._process.poll() is not None:
                raise TtaError(f"the node ended with status {self._process.returncode}")
            if time.monotonic() > deadline:
                raise TtaError(f"the node did not answer within {timeout:.0f} s")
            self.spin(0.02)
        return outcome

    def header(self, stamp: float | None = None) -> Header:
        when = self.node.get_clock().now() if stamp is None else Time(seconds=stamp)
        return Header(stamp=when.to_msg(), frame_id="camera")

    def connect(self) -> None:
        self.wait(self.camera.get_subscription_count)

    def exchange(self, message: Any, publisher: Any = None) -> tuple[Any, Any]:
        """Send a frame, and return the mask and domain messages that carry its header."""

        def answers() -> list[Any]:
            return [next((m for m in inbox if m.header == message.header), None) for inbox in inboxes]

        for inbox in (inboxes := (self.masks, self.domains, self.grades)):
            inbox.clear()
        resend_at = 0.0

        def answered() -> bool:
            nonlocal resend_at
            if time.monotonic() > resend_at:  # either end may not have discovered the other yet
                (publisher or self.camera).publish(message)
                resend_at = time.monotonic() + 3
            return all(answers())

        self.wait(answered)
        return answers()[0], answers()[1]

    def segment(self, rgb: np.ndarray, stamp: float | None = None) -> tuple[np.ndarray, dict[str, str]]:
        """The mask, and the keys of the frame's domain and quality."""
        mask, domain = self.exchange(image_message(rgb, self.header(stamp)))
        pixels = np.frombuffer(mask.data, np.uint8).reshape(mask.height, mask.width)
        grade = next(message for message in self.grades if message.header == mask.header)
        return pixels, {pair.key: pair.value for message in (domain, grade) for pair in message.status[0].values}

    def diagnosis(self) -> dict[str, str]:
        """The keys of the node's next diagnostics, once its teacher has loaded or failed to."""
        inbox, own = self.listen(DiagnosticArray, "/diagnostics"), f"{self.node.get_namespace()[1:]}/segmentation"

        def found() -> dict[str, str]:
            statuses = [status for status in inbox.pop().status if status.name.startswith(own)] if inbox else []
            keys = {pair.key: pair.value for status in statuses for pair in status.values}
            return {} if keys.get("teacher", "loading") == "loading" else keys

        return self.wait(found)

    def stream(self, frames: Iterable[np.ndarray], rate: float) -> list[tuple[float, float]]:
        """Publish like a camera, waiting for nothing. Returns each mask's time of arrival and its latency."""
        answers: list[tuple[float, float]] = []

        def collect() -> Any:
            """The header of the newest mask."""
            header = None
            while self.masks:
                header, now = self.masks.popleft().header, self.node.get_clock().now().nanoseconds / 1e9
                answers.append((now, now - seconds(header)))
            return header

        self.masks.clear()
        due = time.monotonic()
        for rgb in frames:
            while (early := due - time.monotonic()) > 0:
                self.spin(early)
                collect()
            message = image_message(rgb, self.header())
            message.header = self.header()
            self.camera.publish(message)
            due += 1 / rate
        self.wait(lambda: collect() == message.header)
        return answers
