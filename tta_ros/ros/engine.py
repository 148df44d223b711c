"""All that exists between configuring and cleaning up: the model, its cameras and its memory."""

import os
from dataclasses import asdict
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node

from tta_ros.adaptation.worker import Worker
from tta_ros.cameras import OWN_SETTINGS
from tta_ros.config import NodeSettings, Settings, parse_names, split_list
from tta_ros.errors import DeviceLostError
from tta_ros.ros.camera import Camera
from tta_ros.ros.health import ERROR, AdaptationHealth
from tta_ros.ros.memory import Memory
from tta_ros.segmenter import Segmenter

DEVICE_LOST = 3  # the exit status


class Engine:
    def __init__(self, node: Node, settings: Settings, options: NodeSettings, per_camera: dict[str, Any]) -> None:
        self._node, self._per_camera = node, per_camera
        own = {key: value for key, value in per_camera.items() if key.rpartition(".")[2] in OWN_SETTINGS}
        self.segmenter = Segmenter(**asdict(settings), **own, background=options.background)
        self.worker = Worker()
        # Thread pools and allocators warm up per thread. A vehicle would not wait for AOTInductor's minutes.
        self.worker.run(partial(self.segmenter.warm_up, compiled=settings.compile != "on"))
        self.memory = Memory(options, self.segmenter, self.worker)
        self.cameras = [
            Camera(
                node,
                name,
                self.segmenter,
                per_camera.get(f"{name}.bit_depth", settings.bit_depth),
                partial(self.worker.offer, name, partial(self._serve, name)),
            )
            for name in split_list(options.cameras) or [""]
        ]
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
        try:
            self.stop()
        finally:
            self.memory.close()
        self.worker.stop()
        self.segmenter.close()
        for camera in self.cameras:
            camera.outputs.close()

    def _serve(self, name: str) -> None:
        """This camera's frame and, where a batch is faster, all others that wait."""
        cameras = [camera for camera in self.cameras if camera.name == name or self.segmenter.batches]
        frames = {camera: taken for camera in cameras if (taken := camera.take())}
        try:
            if frames:
                results = self.segmenter.predict_batch([taken.frame for taken in frames.values()])
                for (camera, taken), result in zip(frames.items(), results, strict=True):
                    camera.publish(taken, result)
                self.segmenter.learn()
        except DeviceLostError as error:
            self._node.get_logger().fatal(f"Ending, so as to be started again: {error}")
            os._exit(DEVICE_LOST)  # nothing can be saved from the GPU, and an orderly exit could hang in its driver
        except Exception as error:  # whatever it was, the next frame must be served
            for camera in frames:
                camera.failed(error)
