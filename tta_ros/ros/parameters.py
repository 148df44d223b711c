"""ROS parameters, derived from the settings."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, ParameterType
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.validate_topic_name import validate_topic_name

from tta_ros.config import NodeSettings, Settings, describe_limits, split_list
from tta_ros.errors import SettingError, unknown
from tta_ros.ros.arguments import PER_CAMERA, SPECS, is_for_a_camera, per_camera

_TYPES = {
    str: ParameterType.PARAMETER_STRING,
    bool: ParameterType.PARAMETER_BOOL,
    int: ParameterType.PARAMETER_INTEGER,
    float: ParameterType.PARAMETER_DOUBLE,
}


def declare(node: Node) -> None:
    for name, spec in SPECS.items():
        descriptor = ParameterDescriptor(
            type=_TYPES[type(spec.default)],
            description=spec.metadata["help"],
            additional_constraints=describe_limits(spec),
            dynamic_typing=True,  # so that 30 passes for 30.0; the settings check types themselves
        )
        node.declare_parameter(name, spec.default, descriptor)
    cameras = split_list(str(_values(node)["cameras"]))
    declare_cameras(node, cameras)
    for name in node._parameter_overrides:  # rclpy ignores those that nobody declares, and has no public list
        if node.has_parameter(name) or name.startswith("qos_overrides."):
            continue
        if is_for_a_camera(name, cameras):
            node.declare_parameter(name, "", ParameterDescriptor(dynamic_typing=True))  # for `read` to refuse
        else:
            node.get_logger().warning(f"Ignoring an {unknown('parameter', name, SPECS)}")


def declare_cameras(node: Node, cameras: Iterable[str]) -> None:
    for camera in cameras:
        for setting, text in PER_CAMERA.items():
            if not node.has_parameter(name := f"{camera}.{setting}"):
                node.declare_parameter(name, "", ParameterDescriptor(description=text, dynamic_typing=True))


def read(node: Node, changes: Iterable[Parameter] = ()) -> tuple[Settings, NodeSettings, dict[str, Any]]:
    """The checked settings, as they would be after `changes`. Last come the cameras' own, such as `front.image`."""
    before, values = _values(node), _values(node, changes)
    settings, options = Settings.among(values), NodeSettings.among(values)
    for name, value in asdict(settings).items():
        if Path(str(value).strip()).suffix.lower() == ".py" and value != before[name]:
            raise SettingError(f"a {name} file is named at start-up only: anyone on the network can set parameters")
    own = per_camera({name: value for name, value in values.items() if "." in name}, split_list(options.cameras))
    for name, value in own.items():
        if name.endswith(".image"):
            _check_topic(name, value)
    return settings, options, own


def refuse_unless_live(node: Node, changes: Iterable[Parameter]) -> None:
    before = _values(node)
    for name, value in _values(node, changes).items():
        if value != before.get(name) and not (name in SPECS and SPECS[name].metadata["live"]):
            raise SettingError(f"{name} is read on configuring: deactivate and clean up the node to change it")


def _values(node: Node, changes: Iterable[Parameter] = ()) -> dict[str, Any]:
    values = {name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()}
    for change in changes:
        if change.type_ == Parameter.Type.NOT_SET:
            raise SettingError(f"{change.name} cannot be deleted")
        values[change.name] = change.value
    ours = (name for name in values if name in SPECS or "." in name)
    return {name: _as_meant(name, values[name]) for name in ours}


def _as_meant(name: str, value: Any) -> Any:
    """Undo YAML, which makes a list of [front, rear], and false of the `off` in auto, on or off."""
    if isinstance(value, list) and name in ("cameras", "domain_names", "pseudo_labels"):
        return ",".join(map(str, value))
    if isinstance(value, bool) and name in SPECS and SPECS[name].default == "auto":
        return "on" if value else "off"
    return value


def _check_topic(name: str, topic: Any) -> None:
    try:
        validate_topic_name(topic)
    except (InvalidTopicNameException, TypeError):
        raise SettingError(f"{name} must be a topic's name, not {topic!r}") from None
