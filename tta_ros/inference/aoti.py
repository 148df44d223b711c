"""AOTInductor: the network compiled by another process, and kept on disk.

Compiling takes minutes, and even tracing would stall this process for seconds. Loading the result does not.
"""

import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor

from tta_ros.config import Settings
from tta_ros.inference.stage import Function
from tta_ros.models.network import Network


def compile_for(network: Network, settings: Settings, frame_statistics: bool, examples: Sequence[Tensor]) -> Function:
    """Waits for the compiler, unless the package is in the cache."""
    _require_tools(network.source.device)
    shapes = [list(example.shape) for example in examples]
    path = package_path(network, frame_statistics, shapes)
    if not path.exists():
        exact = replace(settings, precision=str(network.precision).removeprefix("torch."))
        _run_compiler(json.dumps([asdict(exact), frame_statistics, shapes]), path)
    try:
        os.utime(path)  # the cache drops what has been unused longest
        return load(path, network.source.device)
    except Exception:
        path.unlink(missing_ok=True)  # if it is damaged, the next start compiles afresh
        raise


def package_path(network: Network, frame_statistics: bool, shapes: list[list[int]]) -> Path:
    """Named after all that is built into it."""
    device = network.source.device
    processor = torch.cuda.get_device_name(device) if device.type == "cuda" else torch.backends.cpu.get_cpu_capability()
    model = (network.fingerprint, repr(network.body), network.card, network.precision, frame_statistics)
    digest = hashlib.sha256(repr((torch.__version__, processor, device, model, shapes)).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tta_ros")
    return cache / f"{digest.hexdigest()[:32]}.pt2"


def load(path: Path, device: torch.device) -> Function:
    from torch._inductor import aoti_load_package

    with torch.cuda.device(device.index if device.type == "cuda" else -1):
        return aoti_load_package(str(path), run_single_threaded=True)  # else it waits on events, which graphs forbid


def _require_tools(device: torch.device) -> None:
    """What is sure to fail must not cost a second process and a second CUDA context at each start."""
    if torch.__version__ < "2.7":
        raise RuntimeError("it needs PyTorch 2.7 or later")
    if device.type == "cuda":
        from torch.utils.cpp_extension import CUDA_HOME

        if CUDA_HOME is None:
            raise RuntimeError("it needs the CUDA toolkit")


def _run_compiler(job: str, path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    command, log_path = [sys.executable, "-m", "tta_ros.inference.aoti_compiler", job], path.with_suffix(".log")
    with log_path.open("wb") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    while process.poll() is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.2)
        if process.poll() is None and not threading.main_thread().is_alive():  # the program is ending
            os.killpg(process.pid, signal.SIGKILL)
    if not path.exists():
        raise RuntimeError(f"see {log_path}")
