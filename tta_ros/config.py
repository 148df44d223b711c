"""Each setting once: default, range and help. Flags, ROS parameters and docs/settings.md derive from here."""

import re
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from tta_ros.errors import SettingError, unknown

METHODS = ("auto", "frozen", "norm", "tent", "eata", "sar", "cotta", "compound")
NEW_MODELS = (*(f"segformer-b{n}" for n in range(6)), *(f"deeplabv3plus-r{n}" for n in (18, 34, 50, 101)))
SIDES = (32, 8192)
T = TypeVar("T", bound="Checked")


def setting(
    default: Any,
    help: str,
    *,
    choices: tuple[str, ...] = (),
    range: tuple[float, float] | None = None,
    live: bool = False,
) -> Any:
    """`live` settings can change while the node runs."""
    return field(default=default, metadata={"help": help, "choices": choices, "range": range, "live": live})


@dataclass(frozen=True)
class Checked:
    def __post_init__(self) -> None:
        for spec in fields(self):
            value, kind = getattr(self, spec.name), type(spec.default)
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise SettingError(f"{spec.name} must be of type {kind.__name__}, not {value!r}")
            if (choices := spec.metadata["choices"]) and value not in choices:
                raise SettingError(unknown(spec.name, value, choices))
            if (limits := spec.metadata["range"]) and not limits[0] <= value <= limits[1]:
                raise SettingError(f"{spec.name} must be from {limits[0]} to {limits[1]}, not {value}")

    @classmethod
    def of(cls: type[T], values: Mapping[str, Any]) -> T:
        """None stands for the default; paths and (width, height) pairs are taken as Python spells them."""
        names = [spec.name for spec in fields(cls)]
        for name in values.keys() - names:
            raise SettingError(unknown("setting", name, names))
        return cls(**{name: _as_typed(value) for name, value in values.items() if value is not None})

    @classmethod
    def among(cls: type[T], values: Mapping[str, Any]) -> T:
        """Take its own from values that hold others too."""
        return cls.of({spec.name: values.get(spec.name) for spec in fields(cls)})


@dataclass(frozen=True)
class Settings(Checked):
    model: str = setting(
        "starter", "'starter', a Hugging Face id, a model folder, a checkpoint, or a .py file with build()."
    )
    method: str = setting("auto", f"How to adapt: {', '.join(METHODS)}, or your own method's .py file.")
    device: str = setting("auto", "auto, cpu, cuda or cuda:N.")
    input_size: str = setting("", "WIDTHxHEIGHT that the network sees. Empty: the camera's shape at the model's size.")
    profile: str = setting("", "A source profile from `tta-ros calibrate`. Empty: the model's own, if it has one.")
    ignore_mask: str = setting("", "A picture that is white where the camera sees the vehicle itself.")
    bit_depth: int = setting(0, "Bits in use in 16-bit frames. 0: found from each camera's stream.", range=(0, 16))
    precision: str = setting(
        "auto",
        "auto takes 16 bits where the processor is built for them.",
        choices=("auto", "float32", "bfloat16", "float16"),
    )
    teacher: str = setting("auto", "auto (facebook/dinov2-small if it can be had), off, a Hugging Face id or a folder.")
    teacher_size: str = setting("", "WIDTHxHEIGHT that the teacher sees. Empty: chosen from the network's size.")
    teacher_rate: float = setting(
        2.0, "Times a second, at most, that the teacher looks at video. 0: every frame.", range=(0, 1000)
    )
    fuse: bool = setting(True, "The teacher's vote counts in the mask. False leaves your network alone in it.")
    backend: str = setting(
        "auto",
        "What runs auto, frozen and norm. auto: OpenVINO on an x86-64 CPU, if it is installed.",
        choices=("auto", "torch", "openvino"),
    )
    graphs: bool = setting(True, "Capture each stage in CUDA graphs.")
    compile: str = setting(
        "auto",
        "Compile the network with AOTInductor in the background, for auto, frozen and norm. auto means off.",
        choices=("auto", "on", "off"),
    )
    target_rate: float = setting(
        0.0, "Frames a second to hold: learning gets only the time left over. 0: no limit.", range=(0, 1000), live=True
    )
    max_domains: int = setting(12, "How many domains the bank holds.", range=(1, 64))
    fixed_domains: int = setting(
        0, "Open at most this many domains, and never merge or evict one. 0: as needed.", range=(0, 64)
    )
    learning_rate: float = setting(0.0, "For the published methods. 0: each method's own.", range=(0, 1))
    fisher_penalty: bool = setting(True, "eata and compound: hold important weights near the source.")
    similarity_weight: bool = setting(True, "compound: learn more slowly far from the source.")
    pseudo_labels: str = setting(
        "",
        "cotta: HCRPL's parts to apply to the teacher's labels, from calibrate, ensemble and balance, with commas.",
    )
    seed: int = setting(0, "For the methods that draw random numbers.", range=(0, 2**31 - 1))

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_size(self.input_size)
        parse_size(self.teacher_size)
        if self.teacher in ("", "on", "true", "false"):
            raise SettingError(f"teacher must be auto, off, a Hugging Face id or a folder, not '{self.teacher}'")
        if self.method not in METHODS and not self.method.endswith(".py"):
            raise SettingError(unknown("method", self.method, METHODS))
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise SettingError(f"device must be auto, cpu, cuda or cuda:N, not '{self.device}'")
        for part in split_list(self.pseudo_labels):
            if part not in (parts := ("calibrate", "ensemble", "balance")):
                raise SettingError(unknown("pseudo-label part", part, parts))


@dataclass(frozen=True)
class NodeSettings(Checked):
    state_file: str = setting("", "Where domains and what was learned are kept across restarts. Empty: nowhere.")
    save_period: float = setting(60.0, "Seconds between saves of state_file.", range=(0.1, 86400), live=True)
    history_days: int = setting(
        7, "Days of use whose last state is kept beside state_file, to go back to. 0: no history.", range=(0, 366)
    )
    adapt: bool = setting(True, "Learn from frames. Off, what was learned stays in use.", live=True)
    domain_names: str = setting("", "Your own names for domains, as in '0=day, 3=tunnel'.", live=True)
    cameras: str = setting(
        "",
        "Names of several cameras, with commas. Each writes ~/NAME/..., and can have its own NAME.image, "
        "NAME.profile, NAME.ignore_mask and NAME.bit_depth.",
    )
    transport: str = setting(
        "auto", "auto takes raw frames when they come, else compressed.", choices=("auto", "raw", "compressed")
    )
    stale_after: float = setting(2.0, "Seconds without a frame before a warning.", range=(0.1, 3600), live=True)
    background: bool = setting(
        True, "auto looks and learns beside the camera. False: between frames, as offline, which can drop some."
    )
    autostart: bool = setting(True, "Configure and activate without a lifecycle manager.")

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_names(self.domain_names)
        cameras = split_list(self.cameras)
        if len(set(cameras)) < len(cameras) or not all(re.fullmatch(r"[A-Za-z]\w*", c, re.ASCII) for c in cameras):
            raise SettingError(f"cameras must be distinct names of letters, digits and '_', not '{self.cameras}'")


@dataclass(frozen=True)
class Protocol(Checked):
    protocol: str = setting(
        "continual",
        "continual: one condition after another. switching: a random one every 5 frames. mixed: every frame. "
        "gradual: each corruption rises from severity 1 to its own, and falls again.",
        choices=("continual", "switching", "mixed", "gradual"),
    )
    rounds: int = setting(1, "Times through the data, with no reset. CoTTA's protocol has 10.", range=(1, 1000))
    conditions: str = setting("", "Folders in order, with commas; FOLDER:fog:4 adds a corruption. Empty: all.")
    stride: int = setting(1, "Round r plays frames r, r + stride, and so on.", range=(1, 10**6))
    min_share: float = setting(0.0, "Leave out classes with no more than this share of the pixels.", range=(0, 0.5))


@dataclass(frozen=True)
class Training(Checked):
    steps: int = setting(1000, "Optimiser steps. add-classes takes 600.", range=(1, 10**8))
    batch: int = setting(4, "Crops in each step, in each process.", range=(2, 4096))
    crop: str = setting("", "WIDTHxHEIGHT of the crops. Empty: 352x224, or less for small frames.")
    learning_rate: float = setting(1e-4, "AdamW's, at its peak. add-classes takes 2e-4.", range=(1e-9, 1))
    frames: int = setting(500, "Unlabelled frames to use at most, evenly spread.", range=(1, 10**7))
    seed: int = setting(0, "For crops, views and new weights.", range=(0, 2**31 - 1))

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_size(self.crop)


@dataclass(frozen=True)
class SelfTraining(Checked):
    rounds: int = setting(8, "Times that the frames are labelled afresh.", range=(1, 1000))
    calibration: bool = setting(True, "Lift the classes that are predicted more rarely than in the source.")
    self_ensembling: bool = setting(True, "Average two views of each frame, and sharpen.")
    temporal_ensembling: bool = setting(True, "Average each frame's predictions over the rounds.")


def describe_limits(spec: Field[Any]) -> str:
    limits = spec.metadata["range"]
    return f"{limits[0]} to {limits[1]}" if limits else ", ".join(spec.metadata["choices"])


def parse_size(text: str) -> tuple[int, int] | None:
    if not text.strip():
        return None
    match = re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", text)
    if not match or not all(SIDES[0] <= int(side) <= SIDES[1] for side in match.groups()):
        raise SettingError(f"a size is WIDTHxHEIGHT, each from {SIDES[0]} to {SIDES[1]}, not '{text}'")
    return int(match[1]), int(match[2])


def parse_names(text: str) -> dict[int, str]:
    matches = [re.fullmatch(r"(\d{1,9})\s*[=:]\s*(\S.*)", entry) for entry in split_list(text)]
    if not all(matches):
        raise SettingError(f"domain names are written as '0=day, 3=tunnel', not '{text}'")
    return {int(match[1]): match[2] for match in matches if match}


def parse_classes(text: str) -> list[str]:
    names = [name.strip() for name in text.strip(", ").split(",")]
    if not all(names) or len(set(names)) < len(names):
        raise SettingError(f"classes must be distinct names with commas between them, not '{text}'")
    return names


def split_list(text: str) -> list[str]:
    return [entry.strip() for entry in text.split(",") if entry.strip()]


def _as_typed(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return "x".join(map(str, value))
    return str(value) if isinstance(value, Path) else value


def settings_page() -> str:
    """docs/settings.md, which `make docs` writes."""
    sections = {
        Settings: "Everywhere\n\nNode parameters, keywords of `Segmenter`, and flags such as `--input-size`.",
        NodeSettings: "The node alone\n\n`tta-ros run` takes `--state-file` too.",
        Protocol: "`tta-ros eval`",
        Training: "`tta-ros train`, `self-train` and `add-classes`",
        SelfTraining: "`tta-ros self-train`",
    }
    lines = ["# Settings", "", "Generated from `tta_ros/config.py`. A *live* setting can change while the node runs."]
    for kind, heading in sections.items():
        lines += ["", f"## {heading}", "", "| name | default | values | meaning |", "|---|---|---|---|"]
        for spec in fields(kind):
            default, live = "" if spec.default == "" else f"`{spec.default}`", " *Live.*" * spec.metadata["live"]
            lines.append(f"| `{spec.name}` | {default} | {describe_limits(spec)} | {spec.metadata['help']}{live} |")
    return "\n".join(lines) + "\n"
