"""All that exists between configuring and cleaning up: the model, its cameras and its memory."""

from dataclasses import asdict
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node

from tta_ros.config import NodeSettings, Settings, parse_names, split_list
from tta_ros.ros.camera import Camera
from tta_ros.ros.health import ERROR, AdaptationHealth
from tta_ros.ros.memory import Memory
from tta_ros.ros.worker import Worker
from tta_ros.segmenter import Segmenter


class Engine:
    def __init__(self, node: Node, settings: Settings, options: NodeSettings, per_camera: dict[str, Any]) -> None:
        self._per_camera = per_camera
        self.segmenter = Segmenter(**asdict(settings))
        self.worker = Worker()
        self.worker.run(self.segmenter.warm_up)  # thread pools and allocators warm up per thread
        self.memory = Memory(options, self.segmenter, self.worker)
        names = split_list(options.cameras) or [""]
        self.cameras = [Camera(node, name, self.segmenter, self.worker) for name in names]
        self._health = AdaptationHealth(self.segmenter)
        self.apply(settings, options)

    def apply(self, settings: Settings, options: NodeSettings) -> None:
        """Take on the live settings."""
        self.options = options
        with self.worker.paused():
            self.segmenter.pacer.target_rate = settings.target_rate
            self.segmenter.adapt = options.adapt
            self.segmenter.rename(parse_names(options.domain_names))

    def start(self) -> None:
        for camera in self.cameras:
            camera.start(self.options, self._per_camera.get(f"{camera.name}.image"))

    def stop(self) -> None:
        for camera in self.cameras:
            camera.stop()
        self.worker.discard()

    def tend(self) -> None:
        for camera in self.cameras:
            if camera.input:
                camera.input.follow()
        self.memory.save_if_due(self.options.save_period)

    def reset(self) -> None:
        with self.worker.paused():
            self.segmenter.reset()
            self.segmenter.rename(parse_names(self.options.domain_names))

    def statuses(self, name: str) -> list[DiagnosticStatus]:
        problems = [(ERROR, self.memory.fault)] if self.memory.fault else []
        adaptation = self._health.status(f"{name}: adaptation", problems)
        return [*(camera.status(name, self.options.stale_after) for camera in self.cameras), adaptation]

    def close(self) -> None:
        self.stop()
        self.memory.close()
        self.worker.stop()
        for camera in self.cameras:
            camera.outputs.close()
