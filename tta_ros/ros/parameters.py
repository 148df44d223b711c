"""ROS parameters, derived from the settings."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, ParameterType
from rclpy.node import Node
from rclpy.parameter import Parameter

from tta_ros.config import NodeSettings, Settings, describe_limits
from tta_ros.errors import SettingError, unknown

SPECS = {spec.name: spec for kind in (Settings, NodeSettings) for spec in fields(kind)}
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
    for name in node._parameter_overrides:  # rclpy ignores those that nobody declares, and has no public list
        if not node.has_parameter(name) and "." not in name:
            node.get_logger().warning(f"Ignoring an {unknown('parameter', name, SPECS)}")


def read(node: Node, changes: Iterable[Parameter] = ()) -> tuple[Settings, NodeSettings]:
    """The checked settings, as they would be after `changes`."""
    values: dict[str, Any] = {name: node.get_parameter(name).value for name in SPECS}
    for change in changes:
        if change.name == "method" and str(change.value).endswith(".py") and change.value != values["method"]:
            raise SettingError("a method file is named at start-up only: anyone on the network can set parameters")
        values[change.name] = change.value
    for name in ("cameras", "domain_names", "pseudo_labels"):
        if isinstance(values[name], list):
            values[name] = ",".join(map(str, values[name]))
    return Settings.among(values), NodeSettings.among(values)


def refuse_unless_live(node: Node, changes: Iterable[Parameter]) -> None:
    for change in changes:
        fixed = change.name in SPECS and not SPECS[change.name].metadata["live"]
        if fixed and change.value != node.get_parameter(change.name).value:
            raise SettingError(f"{change.name} is read on configuring: deactivate and clean up the node to change it")
