"""Receiving a camera, whatever it offers."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks
from sensor_msgs.msg import CompressedImage, Image

from tta_ros.ros import qos, shared_memory

_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
RAW_IS_LIVE = 1.5  # seconds after a raw frame


class CameraInput:
    """Subscribes the way the camera publishes.

    A reliable reader cannot match a best-effort camera, and a best-effort reader loses most large frames of a
    reliable one, so no fixed choice is safe.
    """

    def __init__(self, node: Node, topic: str, transport: str, on_frame: Callable[[Any], None]) -> None:
        self._node, self._on_frame = node, on_frame
        self._name, self._raw = topic, node.resolve_topic_name(topic)
        compressed = node.resolve_topic_name(f"{self._raw}/compressed")
        if (remapped := node.resolve_topic_name(f"{topic}/compressed")) != node.resolve_topic_name(
            f"{topic}/compressed", only_expand=True
        ):
            compressed = remapped
        self.topics = {"auto": [self._raw, compressed], "raw": [self._raw], "compressed": [compressed]}[transport]
        self._subscriptions: dict[str, tuple[tuple[Any, bool], Any]] = {}
        self._last_raw = -RAW_IS_LIVE
        self.follow()

    def follow(self) -> None:
        """Match the publishers of the moment."""
        for topic in self.topics:
            # image_transport offers both forms. Reading both would have each frame compressed for nothing.
            redundant = topic != self._raw and time.monotonic() - self._last_raw < RAW_IS_LIVE
            wanted = None if redundant else self._offer(topic)
            if topic in self._subscriptions and self._subscriptions[topic][0] != wanted:
                self._node.destroy_subscription(self._subscriptions.pop(topic)[1])
            if wanted and topic not in self._subscriptions:
                name = self._name if topic == self._raw else topic  # or remaps would apply twice
                # rclpy would say of a best-effort camera that no messages will come, just before we match it.
                quiet = SubscriptionEventCallbacks(use_default_callbacks=False)
                reader = self._node.create_subscription(
                    wanted[0], name, partial(self._take, topic), qos.camera(wanted[1]), event_callbacks=quiet
                )
                self._subscriptions[topic] = wanted, reader

    def why_silent(self) -> str:
        for topic in self.topics:
            if offered := {info.topic_type for info in self._node.get_publishers_info_by_topic(topic)}:
                if offered.isdisjoint(_TYPES):
                    return f"{topic} carries {', '.join(offered)}, not images"
                text = f"{topic} has a publisher, but no frames arrive: it is idle, or its large frames get lost"
                return ". ".join(filter(None, [text, shared_memory.shortage()]))
        graph = self._node.get_topic_names_and_types()
        own = f"{self._node.get_fully_qualified_name()}/"
        images = [name for name, types in graph if _TYPES.keys() & types and not name.startswith(own)]
        others = [name for name in images if self._node.count_publishers(name)]
        argument = "NAME.image" if self._node.get_parameter("cameras").value else "image"
        hint = f"set {argument}:= to one of {', '.join(others[:8])}" if others else "check the camera and ROS_DOMAIN_ID"
        return f"nothing publishes {' or '.join(self.topics)}: {hint}"

    def close(self) -> None:
        self._on_frame = lambda _: None  # the executor may hold on to a subscription, and through it to the model
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.popitem()[1][1])

    def _offer(self, topic: str) -> tuple[Any, bool]:
        """The message type, and whether every publisher is reliable."""
        publishers = [info for info in self._node.get_publishers_info_by_topic(topic) if info.topic_type in _TYPES]
        if publishers:
            reliable = all(info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in publishers)
            return _TYPES[publishers[0].topic_type], reliable
        if topic in self._subscriptions:
            return self._subscriptions[topic][0]
        return CompressedImage if topic.endswith("/compressed") else Image, True

    def _take(self, topic: str, message: Any) -> None:
        if topic == self._raw:
            self._last_raw = time.monotonic()
        self._on_frame(message)
