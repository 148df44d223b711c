"""The node as a process: it starts itself, outlives any fault in a callback, and saves however it is asked to end."""

import logging
import os
import signal
import threading
import time
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from tta_ros.errors import TtaError
from tta_ros.ros import shared_memory

if TYPE_CHECKING:
    from tta_ros.ros.node import SegmentationNode

GRACE = 4.0  # seconds; launch follows SIGINT with SIGTERM after 5
SAVE_GRACE = 60.0  # seconds more, while the last save waits for a slow step or disk


def require_ros() -> None:
    if find_spec("rclpy") is None:
        raise TtaError("this needs ROS 2: source its setup.bash or, where none is installed, pip install '.[ros]'")


def main(arguments: Sequence[str]) -> int:
    require_ros()
    _on_signals(lambda *_: os._exit(0))  # until the node runs there is nothing to save
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    try:
        rclpy.init(args=["segmentation", *arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise TtaError(f"bad ROS arguments: {error}") from error
    from tta_ros.ros import parameters
    from tta_ros.ros.node import SUCCESS, RosLog, SegmentationNode

    with shared_memory.making_room() as shortage:
        node = SegmentationNode()
    logging.getLogger("tta_ros").handlers = [RosLog(node)]
    logging.getLogger("tta_ros").setLevel(logging.INFO)
    if shortage:
        node.get_logger().warning(shortage)
    try:
        autostart = parameters.read(node)[1].autostart
        if autostart and (node.trigger_configure() != SUCCESS or node.trigger_activate() != SUCCESS):
            return 1
        _serve(node)
    finally:
        node.release()
        node.destroy_node()
        rclpy.shutdown()
    return 0


def _serve(node: "SegmentationNode") -> None:
    from rclpy.executors import SingleThreadedExecutor

    watchdog = threading.Thread(target=_end_if_stuck, args=[node], daemon=True)

    def stop(*_: object) -> None:
        _on_signals(signal.SIG_IGN)  # Ctrl-C under launch arrives twice, and must not cut the last save short
        watchdog.start()

    executor = SingleThreadedExecutor(context=node.context)  # with our own worker, faster than the multi-threaded one
    executor.add_node(node)
    _on_signals(stop)
    while not watchdog.is_alive():
        try:
            executor.spin_once(timeout_sec=0.1)
        except Exception as error:
            node.get_logger().error(f"Going on after {type(error).__name__}: {error}", throttle_duration_sec=10)


def _end_if_stuck(node: "SegmentationNode") -> None:
    """A slow model may be deep in a step."""
    time.sleep(GRACE)
    if not node.nothing_to_save.wait(SAVE_GRACE):
        node.get_logger().error("Ending without the last save: a step or the disk does not return.")
        os._exit(1)
    os._exit(0)


def _on_signals(handler: "signal._HANDLER") -> None:
    signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGTERM, handler)
    for number in (signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)
