"""The segmentation node, with RViz and a bag if asked for."""

from pathlib import Path, PurePosixPath

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, RegisterEventHandler, Shutdown
from launch.event_handlers import OnProcessIO
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription
from tta_ros.ros.transport import for_large_images

CONFIG = Path(get_package_share_directory("tta_ros"), "config")
READY = b"Ready for frames"
ARGUMENTS = {
    "image": ("image", "The camera's topic. Its /compressed form is read too."),
    "model": ("", "'starter', a Hugging Face id, a model folder or a checkpoint file."),
    "method": ("", "auto, frozen, norm, tent, eata, sar, cotta, compound, or your own .py file."),
    "device": ("", "auto, cpu, cuda or cuda:N."),
    "input_size": ("", "WIDTHxHEIGHT that the network sees."),
    "profile": ("", "A source profile from `tta-ros calibrate`."),
    "state_file": ("", "Where what was learned is kept across restarts."),
    "namespace": ("", "The node's namespace."),
    "params_file": ("default.yaml", "A parameter file, or a preset's name. The arguments above win over it."),
    "use_sim_time": ("", "true to follow /clock, which a bag then publishes."),
    "rviz": ("false", "true to show the overlay and the mask in RViz."),
    "bag": ("", "A bag to play once the model is warm."),
}
PARAMETERS = ("model", "method", "device", "input_size", "profile", "state_file")


def generate_launch_description():
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=actions)])


def actions(context):
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    namespace, image = given["namespace"] or None, given["image"]
    environment = for_large_images(CONFIG / "fastdds.xml")
    overrides = {name: ParameterValue(given[name], value_type=str) for name in PARAMETERS if given[name]}
    clock = {"use_sim_time": is_true(given, "use_sim_time")} if given["use_sim_time"] else {}
    node = Node(
        package="tta_ros",
        executable="segmentation",
        namespace=namespace,
        parameters=[find(given["params_file"], CONFIG), overrides | clock],
        remappings=[("image", image)] if image != "image" else [],
        additional_env=environment,
        output="screen",
        on_exit=Shutdown(),
    )
    started = [node]
    if is_true(given, "rviz"):
        layout = ["-d", str(CONFIG / "seg.rviz")]
        started.append(
            Node(package="rviz2", executable="rviz2", namespace=namespace, arguments=layout, parameters=[clock])
        )
    if given["bag"]:
        # `tta-ros bag` writes /image. Whatever the node listens to, that is where it goes.
        topic = PurePosixPath("/", given["namespace"], image)
        command = ["ros2", "bag", "play", find(given["bag"]), "--delay", "1", "--read-ahead-queue-size", "30"]
        command += ["--clock", "100"] * clock.get("use_sim_time", False)
        command += ["--remap", f"/image:={topic}", f"/image/compressed:={topic}/compressed"]
        players = [ExecuteProcess(cmd=command, additional_env=environment, output="screen")]

        def play_once(event):
            return players.pop() if players and READY in event.text else None

        started.insert(
            0, RegisterEventHandler(OnProcessIO(target_action=node, on_stdout=play_once, on_stderr=play_once))
        )
    return started


def is_true(given, name):
    if given[name].lower() not in ("true", "false", "1", "0"):
        raise ValueError(f"{name} must be true or false, not '{given[name]}'")
    return given[name].lower() in ("true", "1")


def find(name, presets=None):
    """launch_ros would only warn of a missing parameter file, and run on defaults."""
    candidates = [Path(name).expanduser(), *([presets / name, presets / f"{name}.yaml"] if presets else [])]
    for path in candidates:
        if path.exists():
            return str(path.resolve())
    raise FileNotFoundError(f"{name} does not exist")
