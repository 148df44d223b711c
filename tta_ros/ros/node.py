"""The managed node: lifecycle, parameters, services and diagnostics."""

import gc
import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.parameter import Parameter
from std_srvs.srv import SetBool, Trigger

from tta_ros.config import split_list
from tta_ros.errors import SettingError, TtaError
from tta_ros.ros import parameters, qos
from tta_ros.ros.engine import Engine
from tta_ros.ros.health import ERROR, summarise
from tta_ros.ros.launching import READY

SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE
_UNCONFIGURED = "the node is not configured"


class SegmentationNode(LifecycleNode):
    def __init__(self, **options: Any) -> None:
        super().__init__("segmentation", **options)
        self.engine: Engine | None = None
        self.nothing_to_save = threading.Event()
        self.nothing_to_save.set()
        self._failure = ""
        parameters.declare(self)
        self.add_on_set_parameters_callback(self._on_parameters)
        self.create_service(Trigger, "~/reset", self._on_reset)
        self.create_service(Trigger, "~/save_state", self._on_save_state)
        self.create_service(SetBool, "~/set_adaptation", self._on_set_adaptation)
        for service in self.services:
            service.callback = partial(self._answer, service.callback)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", qos.EVENTS)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time may stand still or loop
        self.create_timer(1.0, self._publish_diagnostics, clock=steady)
        self.create_timer(0.1, lambda: self.engine and self.engine.tend(), clock=steady)

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        try:
            self.engine, self._failure = Engine(self, *parameters.read(self)), ""
        except Exception as error:  # rclpy would swallow it without a word
            return self._fail(error)
        if self.engine.memory.file:
            self.nothing_to_save.clear()
        return SUCCESS

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        assert self.engine
        try:
            self.engine.start()
        except Exception as error:
            self.engine.stop()
            return self._fail(error)
        topics = ", ".join(camera.input.topics[0] for camera in self.engine.cameras if camera.input)
        segmenter = self.engine.segmenter
        self.get_logger().info(f"{READY} on {topics}: {segmenter.settings.method}, on {segmenter.device}.")
        return SUCCESS

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        assert self.engine
        self.engine.stop()
        return SUCCESS

    def on_cleanup(self, state: Any) -> TransitionCallbackReturn:
        self.release()
        gc.collect()
        torch.cuda.empty_cache()
        return SUCCESS

    on_shutdown = on_error = on_cleanup

    def release(self) -> None:
        """Save, and let go of the model."""
        engine, self.engine = self.engine, None
        if engine:
            engine.close()
        self.nothing_to_save.set()

    def _fail(self, error: Exception) -> TransitionCallbackReturn:
        self._failure = _describe(error)
        self.get_logger().error(self._failure)
        return FAILURE

    def _answer(self, callback: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
        """Every request gets its answer. Up to Jazzy, rclpy raises on a transition that the state does not allow."""
        try:
            return callback(request, response)
        except Exception as error:
            self.get_logger().error(f"Refused a request: {_describe(error)}")
            if hasattr(response, "message"):
                response.message = _describe(error)
            return response  # `success` is false until set

    def _on_parameters(self, changes: list[Parameter]) -> SetParametersResult:
        try:
            settings, options, _ = parameters.read(self, changes)
            if self.engine:
                parameters.refuse_unless_live(self, changes)
                self.engine.apply(settings, options)
            elif any(change.name == "cameras" for change in changes):
                parameters.declare_cameras(self, split_list(options.cameras))
        except SettingError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _on_reset(self, request: Any, response: Any) -> Any:
        if self.engine is None:
            return Trigger.Response(success=False, message=_UNCONFIGURED)
        self.engine.memory.archive()
        self.engine.reset()
        return Trigger.Response(success=True, message="forgot every domain")

    def _on_save_state(self, request: Any, response: Any) -> Any:
        if self.engine is None:
            return Trigger.Response(success=False, message=_UNCONFIGURED)
        fault, file = self.engine.memory.save(), self.engine.memory.file
        return Trigger.Response(success=not fault, message=fault or f"saved {file and file.path}")

    def _on_set_adaptation(self, request: Any, response: Any) -> Any:
        result = self.set_parameters_atomically([Parameter("adapt", value=request.data)])
        if self.engine and request.data:
            self.engine.segmenter.adapter.fault = ""  # asked again, it tries again
        state = f"adaptation is {'on' if request.data else 'off'}"
        return SetBool.Response(success=result.successful, message=result.reason or state)

    def _publish_diagnostics(self) -> None:
        name = self.get_fully_qualified_name().lstrip("/")
        problems = [(ERROR, self._failure)] if self._failure else []
        statuses = self.engine.statuses(name) if self.engine else [summarise(name, problems, "unconfigured", {})]
        message = DiagnosticArray(status=statuses)
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, TtaError) else f"{type(error).__name__}: {error}"


class RosLog(logging.Handler):
    """Sends the library's log through the node's, and so to /rosout."""

    def __init__(self, node: SegmentationNode) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            self._logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())
