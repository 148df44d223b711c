"""All that seg.launch.py decides. That file only turns it into actions, so this one needs no launch tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

from tta_ros.config import NodeSettings, describe_limits, split_list
from tta_ros.errors import SettingError, unknown
from tta_ros.ros.arguments import SPECS, from_text, is_for_a_camera

READY = "Ready for frames"  # in the node's log
_OWN = {
    "image": ("image", "The camera's topic. Its /compressed form is read too. With cameras: NAME.image."),
    "namespace": ("", "The node's namespace."),
    "params_file": ("default.yaml", "A parameter file, or a preset's name. Other arguments win over it."),
    "use_sim_time": ("", "true to follow /clock, which a bag then publishes."),
    "respawn": ("true", "Start the node again whenever it ends, unless it could not start at all."),
    "rviz": ("false", "true to show the overlay and the mask in RViz."),
    "bag": ("", "A bag to play once the model is warm."),
}
_LAUNCH_TOOLS = ("launch-prefix", "launch-prefix-filter", "emulate_tty", "sigterm_timeout", "sigkill_timeout")
Remappings = list[tuple[str, str]]


def declarations() -> dict[str, tuple[str, str]]:
    """Each argument's default and description. A setting is empty until given, so that params_file counts."""
    settings = {}
    for name, spec in SPECS.items():
        notes = [describe_limits(spec), f"{spec.default} unless set" * (spec.default != "")]
        settings[name] = "", f"{spec.metadata['help']} ({'; '.join(filter(None, notes))})".removesuffix(" ()")
    return _OWN | settings


@dataclass(frozen=True)
class Plan:
    namespace: str | None
    params_file: str
    parameters: dict[str, Any]
    remappings: Remappings
    respawn: bool
    clock: dict[str, bool]
    rviz: Remappings | None
    player: list[str] | None


def plan(configurations: Mapping[str, Any], presets: Path, alone: bool) -> Plan:
    """Unless we are launched `alone`, the configurations hold the including file's too."""
    given = {name: default for name, (default, _) in declarations().items()} | dict(configurations)
    cameras = split_list(NodeSettings(cameras=given["cameras"]).cameras)
    parameters = {}
    for name, text in given.items():
        if name in SPECS or is_for_a_camera(name, cameras):
            spec = SPECS.get(name.rpartition(".")[2])
            if text:
                parameters[name] = from_text(name, text, type(spec.default) if spec else str)
        elif alone and name not in (*_OWN, *_LAUNCH_TOOLS):
            raise SettingError(unknown("argument", name, declarations()))
    image = given["image"] or "image"
    if cameras and image != "image":
        raise SettingError(f"with cameras, each has its own topic: give {cameras[0]}.image instead of image")
    switches = {name: from_text(name, given[name], bool) for name in ("use_sim_time", "respawn", "rviz") if given[name]}
    clock = {name: value for name, value in switches.items() if name == "use_sim_time"}
    shown = [
        (f"segmentation/{picture}", f"segmentation/{camera}/{picture}")
        for camera in cameras[:1]
        for picture in ("overlay", "color_mask", "confidence")
    ]
    first = parameters.get(f"{cameras[0]}.image", f"{cameras[0]}/image") if cameras else image
    topic = PurePosixPath("/", given.get("ros_namespace", ""), given["namespace"], first)
    return Plan(
        namespace=given["namespace"] or None,
        params_file=_find_parameters(given["params_file"] or "default", presets),
        parameters=parameters | clock,
        remappings=[("image", image)] if image != "image" else [],
        respawn=switches.get("respawn", True),
        clock=clock,
        rviz=shown if switches.get("rviz") else None,
        player=_player(given["bag"], topic, switches.get("use_sim_time", False)) if given["bag"] else None,
    )


def is_alone(command: Sequence[str], launch_file: Path) -> bool:
    """Whether the command line names our launch file itself. Only then is the whole launch ours to end."""
    by_package = ("tta_ros", launch_file.name) in pairwise(command)
    return by_package or any(Path(word).resolve() == launch_file.resolve() for word in command)


class Watch:
    """Follows the node's output and its exits."""

    def __init__(self, respawn: bool) -> None:
        self._respawn, self._was_ready, self._tail = respawn, False, b""

    def is_first_ready(self, output: bytes) -> bool:
        if self._was_ready:
            return False
        text = self._tail + output  # a pipe may cut the words in two
        self._was_ready, self._tail = READY.encode() in text, text[-len(READY) :]
        return self._was_ready

    def is_final(self, status: int) -> bool:
        """A node that refused its settings would refuse them again. A signal gives a negative status."""
        return not self._respawn or (status > 0 and not self._was_ready)


def _player(bag: str, topic: PurePosixPath, sim_time: bool) -> list[str]:
    """`tta-ros bag` writes /image. Whatever the node listens to, that is where it goes."""
    if not (path := Path(bag).expanduser()).exists():
        raise SettingError(f"the bag {bag} does not exist")
    command = ["ros2", "bag", "play", str(path.resolve()), "--delay", "1", "--read-ahead-queue-size", "30"]
    command += ["--clock", "100"] * sim_time
    return [*command, "--remap", f"/image:={topic}", f"/image/compressed:={topic}/compressed"]


def _find_parameters(name: str, presets: Path) -> str:
    """launch_ros would only warn of a missing file, and run on defaults."""
    for path in (Path(name).expanduser(), presets / name, presets / f"{name}.yaml"):
        if path.is_file():
            return str(path.resolve())
    raise SettingError(f"the params_file {name} does not exist")
