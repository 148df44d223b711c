"""Parameters as real rclpy reads them from a command line."""

from contextlib import contextmanager

import pytest
import rclpy
from rclpy.context import Context
from rclpy.parameter import Parameter

from tta_ros.errors import SettingError
from tta_ros.ros import parameters
from tta_ros.ros.arguments import SPECS


@pytest.fixture(scope="module")
def started():
    @contextmanager
    def start(*assignments, arguments=()):
        words = ["--ros-args", *arguments, *(word for assignment in assignments for word in ("-p", assignment))]
        node = rclpy.create_node("settings", context=context, cli_args=words, start_parameter_services=False)
        parameters.declare(node)
        yield node
        node.destroy_node()

    context = Context()
    context.init(args=[])
    keeps_the_participant = rclpy.create_node("idle", context=context)
    yield start
    keeps_the_participant.destroy_node()
    context.shutdown()


def test_off_is_off_on_the_command_line_and_in_a_file(started, tmp_path):
    switches = [name for name in ("compile", "teacher") if name in SPECS]
    (file := tmp_path / "robot.yaml").write_text(f"/**:\n  ros__parameters: {{{': off, '.join(switches)}: off}}\n")
    for options in ([word for name in switches for word in ("-p", f"{name}:=off")], ["--params-file", str(file)]):
        with started("adapt:=off", arguments=options) as node:
            settings, node_settings, _ = parameters.read(node)
            parameters.refuse_unless_live(node, [Parameter("compile", value="off")])
        assert ({getattr(settings, name) for name in switches}, node_settings.adapt) == ({"off"}, False)


def test_each_camera_has_its_own(started, tmp_path):
    (file := tmp_path / "robot.yaml").write_text(
        "/**:\n  ros__parameters:\n    cameras: [front, rear]\n    lidar: {port: 2}\n"
        "    front: {image: /lens, ignore_mask: bonnet.png, bit_depth: 0}\n"
    )
    with started("rear.profile:=rear.safetensors", arguments=["--params-file", str(file)]) as node:
        assert parameters.read(node)[2] == {
            "front.image": "/lens", "front.ignore_mask": "bonnet.png", "front.bit_depth": 0,
            "rear.profile": "rear.safetensors",
        }  # fmt: skip
        with pytest.raises(SettingError, match="clean up"):
            parameters.refuse_unless_live(node, [Parameter("rear.image", value="/other")])


@pytest.mark.parametrize(
    ("assignment", "message"),
    [("frnt.image:=/a", "did you mean 'front'"), ("front.profle:=a", "did you mean 'profile'"),
     ("front.method:=tent", "camera setting 'method'"), ("front.bit_depth:=17", "front.bit_depth: .*0 to 16"),
     ("front.image:=two words", "topic's name"), ("front.image:=3", "topic's name"), ("state_file:=off", "type str")],
)  # fmt: skip
def test_a_bad_parameter_is_refused(started, assignment, message):
    with started("cameras:=front", assignment) as node, pytest.raises(SettingError, match=message):
        parameters.read(node)


def test_code_is_named_at_start_up_only_however_it_is_spelled(started):
    with started("model:=net.py", "method:=mine.py") as node:
        assert parameters.read(node, [Parameter("model", value="net.py")])[0].model == "net.py"
        for name, value in [
            *(("model", value) for value in ("other.py", "other.py/", "other.py/.", "OTHER.PY", ["/tmp/", ".py"])),
            ("method", "other.py"),
            ("method", ["/tmp/", ".py"]),
        ]:
            with pytest.raises(SettingError, match="start-up only"):
                parameters.read(node, [Parameter(name, value=value)])
