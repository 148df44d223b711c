"""The segmentation node, with RViz and a bag if asked for. tta_ros/ros/launching.py holds the logic."""

import sys
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import (
    DeclareLaunchArgument,
    EmitEvent,
    ExecuteProcess,
    GroupAction,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessIO
from launch.events import matches_action
from launch.events.process import ShutdownProcess
from launch.logging import get_logger
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription
from tta_ros.ros import launching
from tta_ros.ros.transport import for_large_images

CONFIG = Path(get_package_share_directory("tta_ros"), "config")
ALONE = launching.is_alone(sys.argv, Path(__file__))
RESPAWN_DELAY = 2.0  # seconds


def generate_launch_description():
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in launching.declarations().items()
    ]
    # The group keeps our arguments from the file that includes this one.
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=start)])])


def start(context):
    try:
        plan = launching.plan(context.launch_configurations, CONFIG, ALONE)
        watch, environment = launching.Watch(plan.respawn), for_large_images(CONFIG / "fastdds.xml")
        # Visited here, since launch would answer a fault in them, such as a bad namespace, by stopping everything.
        for action in [*segmentation(plan, watch, environment), *viewer(plan)]:
            action.visit(context)
            if running := action.get_asyncio_future():
                context.add_completion_future(running)
    except Exception as error:
        fail(str(error))


def segmentation(plan, watch, environment):
    def on_output(event):
        if watch.is_first_ready(event.text) and plan.player:
            return ExecuteProcess(cmd=plan.player, additional_env=environment, output="screen")

    def on_exit(event, context):
        if context.is_shutdown or not watch.is_final(event.returncode):
            return None
        if event.returncode:
            fail(f"the segmentation node ended with status {event.returncode}")
        if ALONE:
            return Shutdown()
        return EmitEvent(event=ShutdownProcess(process_matcher=matches_action(node))) if plan.respawn else None

    verbatim = {name: ParameterValue(value, value_type=type(value)) for name, value in plan.parameters.items()}
    node = Node(
        package="tta_ros",
        executable="segmentation",
        namespace=plan.namespace,
        parameters=[plan.params_file, verbatim],
        remappings=plan.remappings,
        additional_env=environment,
        output="screen",
        respawn=plan.respawn,
        respawn_delay=RESPAWN_DELAY,
        on_exit=on_exit,
    )
    return [RegisterEventHandler(OnProcessIO(target_action=node, on_stdout=on_output, on_stderr=on_output)), node]


def viewer(plan):
    if plan.rviz is None:
        return []
    layout = ["-d", str(CONFIG / "seg.rviz")]
    options = {"namespace": plan.namespace, "parameters": [plan.clock], "remappings": plan.rviz}
    return [Node(package="rviz2", executable="rviz2", arguments=layout, **options)]


def fail(reason):
    """An exception ends the whole launch with status 1. That is right only if nothing else runs in it."""
    if ALONE:
        raise RuntimeError(reason)
    get_logger("tta_ros").error(f"{reason}. The rest of the launch goes on.")
