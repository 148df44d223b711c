"""The node as a process: it starts itself, and ends cleanly and soon on a signal."""

import logging
import os
import signal
import threading
from collections.abc import Sequence
from importlib.util import find_spec

from tta_ros.errors import TtaError

GRACE = 4.0  # seconds; launch follows SIGINT with SIGTERM after 5


def require_ros() -> None:
    if find_spec("rclpy") is None:
        raise TtaError("this needs ROS 2: source its setup.bash or, where none is installed, pip install '.[ros]'")


def main(arguments: Sequence[str]) -> int:
    require_ros()
    _on_signals(lambda *_: os._exit(0))  # until the node runs there is nothing to save
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    try:
        rclpy.init(args=["segmentation", *arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise TtaError(f"bad ROS arguments: {error}") from error
    from tta_ros.ros import parameters
    from tta_ros.ros.node import SUCCESS, RosLog, SegmentationNode

    node = SegmentationNode()
    logging.getLogger("tta_ros").handlers = [RosLog(node)]
    autostart = parameters.read(node)[1].autostart
    if autostart and node.trigger_configure() != SUCCESS:
        return 1
    watchdog = threading.Timer(GRACE, os._exit, [0])  # a slow model may be deep in a step
    watchdog.daemon = True

    def stop(*_: object) -> None:
        _on_signals(signal.SIG_IGN)  # Ctrl-C under launch arrives twice, and must not cut the last save short
        watchdog.start()

    _on_signals(stop)
    if autostart:
        node.trigger_activate()
    executor = SingleThreadedExecutor()  # with our own worker, faster than the multi-threaded one
    executor.add_node(node)
    while not watchdog.is_alive():
        executor.spin_once(timeout_sec=0.1)
    node.release()
    node.destroy_node()
    rclpy.shutdown()
    return 0


def _on_signals(handler: "signal._HANDLER") -> None:
    signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGTERM, handler)
