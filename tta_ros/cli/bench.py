"""tta-ros bench"""

import itertools
import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from tta_ros import __version__
from tta_ros.cli import options
from tta_ros.config import METHODS, NEW_MODELS, Settings, parse_size, split_list
from tta_ros.errors import SettingError, TtaError, unknown
from tta_ros.files import refuse_existing, write_json
from tta_ros.progress import progress
from tta_ros.tables import format_table

INTERFACES = ("api", "run", "node")
GPU_MODELS = ("segformer-b0", "segformer-b5", "deeplabv3plus-r50")
_FIGURES = ("p50_ms", "p99_ms", "in_node_ms", "rate_hz", "dropped", "steps", "peak_mb", "startup_s")
_RATIOS = ("x_plain", "x_plain_tent", "x_plain_inference", "x_fastest_engine")
_COLUMNS = ("model", "camera", "method", "interface", "backend", *_FIGURES, *_RATIOS, "teacher")
_SETTINGS = (
    *("device", "input_size", "precision", "backend", "graphs", "compile", "target_rate"),
    *("teacher", "teacher_size", "teacher_rate"),
)


@click.command()
@click.option(
    "--model",
    help="Models, with commas. The names that `train --new` takes are built with random weights.  "
    f"[default: {','.join(GPU_MODELS)} on a GPU, else starter]",
)
@click.option("--method", help="Methods, with commas.  [default: all on a GPU, else auto]")
@click.option("--sizes", default="640x480,960x540,1920x1080", show_default=True, help="Of the camera.")
@click.option("--interfaces", help="From api, run and node.  [default: all, the node where ROS is]")
@click.option("--frames", type=click.IntRange(2, 2000), default=60, show_default=True, help="Timed, in each case.")
@click.option("--settle", type=click.IntRange(0, 500), default=0, help="First play this many frames of each condition.")
@click.option("--stills", is_flag=True, help="Unrelated frames, each of which waits for the teacher.")
@click.option("--cameras", type=click.IntRange(1, 16), default=1, help="So many at once, through the API.")
@click.option("--json", "json_path", type=options.FILE, help="Write results and settings here, after each case.")
@options.overwrite
@options.flags(Settings, *_SETTINGS)
def bench(
    model: str, method: str, sizes: str, interfaces: str, frames: int, settle: int, stills: bool, cameras: int,
    json_path: Path, overwrite: bool, **settings: Any,
) -> None:  # fmt: skip
    """Time methods beside plain PyTorch and other engines, on a simulated 30 Hz drive."""
    settings |= {"teacher_rate": 0.0} if stills else {}
    common, camera_sizes = Settings.of(settings), [size for text in split_list(sizes) if (size := parse_size(text))]
    ways = _interfaces(split_list(interfaces or ""), cameras)
    if json_path:
        refuse_existing(json_path, overwrite)
    import torch

    from tta_ros.adaptation.setup import uses_teacher
    from tta_ros.evaluation.timing import Case, measure
    from tta_ros.inference.device import choose_device

    device = choose_device(common.device)
    on_gpu = device.type == "cuda"
    models = split_list(model or "") or (list(GPU_MODELS) if on_gpu else ["starter"])
    methods = split_list(method or "") or (list(METHODS) if on_gpu else ["auto"])
    each = [("plain", name) for name in dict.fromkeys(["frozen", "tent", *methods]) if not uses_teacher(name)]
    each += [(engine, "frozen") for engine in ([] if on_gpu else _installed_engines())]
    each += [(way, replace(common, method=name).method) for name in methods for way in ways]
    cases = list(itertools.product(models, camera_sizes, each))
    hardware = torch.cuda.get_device_name(device) if on_gpu else f"{os.cpu_count()} CPU cores"
    used = {**settings, "frames": frames, "settle": settle, "stills": stills, "cameras": cameras}
    used |= {"tta_ros": __version__, "torch": torch.__version__}
    rows: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as scratch:
        prepared = {name: _prepare(name, camera_sizes, common, Path(scratch, str(i))) for i, name in enumerate(models)}
        for name, size, (way, kind) in progress(cases, len(cases), "case"):
            chosen = replace(prepared[name][size], method=kind)
            row = {"model": name, "camera": "{}x{}".format(*size), "method": kind, "interface": way}
            row |= measure(Case(way, chosen, size, frames, settle * uses_teacher(kind), stills, cameras))
            rows.append(row | _ratios(row, rows))
            if json_path:
                write_json(json_path, {"hardware": hardware, "settings": used, "results": rows})
    columns = [column for column in _COLUMNS if any(column in row for row in rows)]
    click.echo(format_table([columns, *([_cell(row.get(column, "")) for column in columns] for row in rows)]))


def _interfaces(named: list[str], cameras: int) -> list[str]:
    for way in set(named) - set(INTERFACES):
        raise SettingError(unknown("interface", way, INTERFACES))
    if cameras == 1:
        return named or [name for name in INTERFACES if name != "node" or find_spec("rclpy")]
    if set(named) - {"api"}:
        raise SettingError("several cameras are timed through the API alone: use --interfaces api")
    return ["api"]


def _installed_engines() -> list[str]:
    from tta_ros.export import require_onnx

    engines = ["openvino"] if find_spec("openvino") else []
    with suppress(TtaError):
        require_onnx()
        engines.append("onnxruntime")
    return engines


def _ratios(row: dict[str, Any], earlier: list[dict[str, Any]]) -> dict[str, float]:
    """Our rate over each yardstick's, for the same model and camera."""
    if row["interface"] not in INTERFACES:
        return {}
    alike = [other for other in earlier if all(other[key] == row[key] for key in ("model", "camera"))]
    plain = {other["method"]: other["rate_hz"] for other in alike if other["interface"] == "plain"}
    engines = [other["rate_hz"] for other in alike if other["interface"] not in ("plain", *INTERFACES)]
    against = (plain.get(row["method"]), plain["tent"], plain["frozen"], max(engines, default=None))
    return {key: row["rate_hz"] / rate for key, rate in zip(_RATIOS, against, strict=True) if rate}


def _prepare(
    model: str, sizes: list[tuple[int, int]], common: Settings, folder: Path
) -> dict[tuple[int, int], Settings]:
    """Build the model if it is a new one, and calibrate it for each camera: without that, auto learns less."""
    import cv2

    from tta_ros.calibration import calibrate
    from tta_ros.evaluation.full_size import write_random_model
    from tta_ros.frames.simulation import simulate
    from tta_ros.inference.device import place_network

    if model in NEW_MODELS and not Path(model).exists():
        write_random_model(model, folder)
        model = str(folder)
    network, _ = place_network(model, common)
    profiles = {size: folder / "{}x{}.safetensors".format(*size) for size in sizes}
    for size, profile in profiles.items():
        clear = (cv2.resize(frame.rgb, size) for frame in simulate(["clear"], 4, 20))
        calibrate(network, clear, parse_size(common.input_size)).save(profile, network)
    return {size: replace(common, model=model, profile=str(profile)) for size, profile in profiles.items()}


def _cell(value: object) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}" if isinstance(value, float) else str(value)
