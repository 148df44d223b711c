"""One camera's publishers."""

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String

from tta_ros.classes import Classes
from tta_ros.frames.drawing import overlay
from tta_ros.ros import qos
from tta_ros.ros.health import LEVELS, quality_figures
from tta_ros.ros.messages import image_message, status_message
from tta_ros.segmenter import Result


class Outputs:
    def __init__(self, node: Node, prefix: str, classes: Classes) -> None:
        self._node, self._classes = node, classes
        images = ("mask", "confidence", "overlay", "color_mask")
        self._publishers = {name: node.create_publisher(Image, prefix + name, qos.STREAM) for name in images}
        for name in ("domain", "quality"):
            self._publishers[name] = node.create_publisher(DiagnosticArray, prefix + name, qos.EVENTS)
        self._publishers["domain_name"] = node.create_publisher(String, prefix + "domain_name", qos.LATCHED)
        self._announce_classes(prefix + "label_info")
        self.domain_name: str | None = None

    def publish_mask(self, result: Result, header: Header) -> None:
        self._publishers["mask"].publish(image_message(result.mask, header))

    def publish_rest(self, result: Result, rgb: np.ndarray, header: Header) -> None:
        quality = status_message("quality", LEVELS[result.status], result.reason or "ok", quality_figures(result))
        self._publishers["quality"].publish(DiagnosticArray(header=header, status=[quality]))
        values = {"id": result.domain, "name": result.domain_name, "distance": result.distance}
        values["condition"] = result.condition
        status = status_message("domain", DiagnosticStatus.OK, result.domain_name, values)
        self._publishers["domain"].publish(DiagnosticArray(header=header, status=[status]))
        if result.domain_name != self.domain_name:
            self.domain_name = result.domain_name
            self._publishers["domain_name"].publish(String(data=result.domain_name))
        pictures = {
            "confidence": lambda: result.confidence,
            "overlay": lambda: overlay(rgb, result.mask, self._classes, result.caption),
            "color_mask": lambda: self._classes.paint(result.mask),
        }
        for name, make in pictures.items():
            if self._publishers[name].get_subscription_count():
                self._publishers[name].publish(image_message(make(), header))

    def close(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def _announce_classes(self, topic: str) -> None:
        try:
            from vision_msgs.msg import LabelInfo, VisionClass
        except ImportError:
            self._node.get_logger().info("vision_msgs is not installed, so there is no label_info topic.", once=True)
            return
        classes = [VisionClass(class_id=index, class_name=name) for index, name in enumerate(self._classes.names)]
        self._publishers["label_info"] = self._node.create_publisher(LabelInfo, topic, qos.LATCHED)
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._publishers["label_info"].publish(LabelInfo(header=header, class_map=classes))
