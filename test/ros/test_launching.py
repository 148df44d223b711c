"""What the launch file decides, and what it and its profiles promise."""

import ast
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tta_ros.errors import SettingError
from tta_ros.ros import launching
from tta_ros.ros.arguments import SPECS, from_text

ROOT = Path(__file__).parents[2]
LAUNCH_FILE = ROOT / "launch/seg.launch.py"


def plan(line="", alone=True):
    return launching.plan(dict(word.split(":=") for word in line.split()), ROOT / "config", alone)


@pytest.mark.parametrize("name", SPECS)
def test_every_setting_is_an_argument_and_arrives_with_its_type(name):
    value = "x" if SPECS[name].default == "" else SPECS[name].default
    assert SPECS[name].metadata["help"] in launching.declarations()[name][1]
    assert [(v, type(v)) for v in plan(f"{name}:={value}").parameters.values()] == [(value, type(value))]


def test_only_what_is_given_wins_over_the_parameter_file():
    assert (plan().parameters, plan().params_file) == ({}, str(ROOT / "config/default.yaml"))
    assert plan("params_file:=acdc_segformer_b0").params_file.endswith("config/acdc_segformer_b0.yaml")
    assert plan("cameras:=front,rear adapt:=false compile:=off model:=2024 front.bit_depth:=12").parameters == {
        "cameras": "front,rear", "adapt": False, "compile": "off", "model": "2024", "front.bit_depth": 12
    }  # fmt: skip


@pytest.mark.parametrize(
    ("line", "message"),
    [("adpat:=false", "did you mean 'adapt'"), ("adapt:=flase", "true or false"), ("seed:=1.5", "whole number"),
     ("params_file:=gone", "does not exist"), ("bag:=gone", "does not exist"), ("rviz:=please", "true or false"),
     ("cameras:=front image:=/a", "front.image"), ("cameras:=[a,b]", "letters"), ("a.b:=c", "unknown argument")],
)  # fmt: skip
def test_a_bad_argument_is_named(line, message):
    with pytest.raises(SettingError, match=message):
        plan(line)


def test_the_including_files_own_arguments_are_left_alone():
    line = "map:=depot.yaml lidar.port:=2 cameras:=front front.imag:=/a rear.profile:=b"
    assert list(plan(line, alone=False).parameters) == ["cameras", "front.imag", "rear.profile"]  # the node refuses


def test_rviz_and_the_bag_follow_the_first_camera_into_its_namespace(tmp_path):
    made = plan(f"ros_namespace:=/fleet namespace:=car cameras:=a,b bag:={tmp_path} rviz:=1 use_sim_time:=True", False)
    assert {"/image:=/fleet/car/a/image", "--clock"} <= set(made.player)
    assert [target for _, target in made.rviz] == [
        f"segmentation/a/{name}" for name in ("overlay", "color_mask", "confidence")
    ]
    assert all(f"Value: {source}\n" in (ROOT / "config/seg.rviz").read_text() for source, _ in made.rviz)
    assert "/image:=/lens" in plan(f"namespace:=car cameras:=a a.image:=/lens bag:={tmp_path}").player
    assert (plan("image:=/lens").remappings, plan().rviz, plan().player) == ([("image", "/lens")], None, None)


@pytest.mark.parametrize(
    ("command", "alone"),
    [("tta_ros seg.launch.py rviz:=true", True), (f"-d {LAUNCH_FILE}", True), ("robot seg.launch.py", False),
     (f"robot bringup.launch.py vision:={LAUNCH_FILE}", False)],
)  # fmt: skip
def test_only_a_launch_of_our_file_itself_is_ours_to_end(command, alone):
    assert launching.is_alone(["ros2", "launch", *command.split()], LAUNCH_FILE) == alone


@given(st.integers(0, 30))
def test_a_node_is_respawned_unless_it_could_not_start(cut):
    watch, log = launching.Watch(respawn=True), f"[INFO] {launching.READY} on /image".encode()
    assert (watch.is_final(1), watch.is_final(-9)) == (True, False)
    assert sum(map(watch.is_first_ready, (log[:cut], log[cut:], log))) == 1
    assert not any(map(watch.is_final, (1, 0, -9)))
    assert launching.Watch(respawn=False).is_final(-9)


@given(st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text())
def test_values_read_back_from_text(value):
    assert from_text("name", str(value), type(value)) == value


def test_the_launch_file_needs_no_library_of_ours():
    """`ros2 launch` runs on the system's Python, outside the environment that has PyTorch."""
    imports = [node for node in ast.parse(LAUNCH_FILE.read_text()).body if "tta_ros" in getattr(node, "module", "")]
    assert imports
    subprocess.run([sys.executable, "-S", "-c", "\n".join(map(ast.unparse, imports))], cwd=ROOT, check=True)


def test_each_package_that_the_launch_file_runs_is_a_dependency():
    declared = {entry.text for entry in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}
    run = {n.value.value for n in ast.walk(ast.parse(LAUNCH_FILE.read_text())) if getattr(n, "arg", "") == "package"}
    assert run | {f"ros2{plan(f'bag:={ROOT}').player[1]}"} <= declared | {"tta_ros"}
