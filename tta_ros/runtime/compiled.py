"""The mask's stage, compiled ahead of time by another process and kept on disk.

Compiling takes minutes, and even tracing would stall this process for seconds. Loading the result does not.
"""

import hashlib
import json
import logging
import os
import signal
import subprocess
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor

from tta_ros.config import Settings
from tta_ros.methods.base import Method
from tta_ros.models.card import Size
from tta_ros.runtime import graphs

COMPILED = ("auto", "frozen", "norm")  # the others learn from the logits behind the mask, which it does not keep
FRAMES_BEFORE_COMPILING = 30  # a size that comes and goes is not worth it
Stage = Callable[[], Tensor]


def is_wanted(method: Method) -> bool:
    choice, on_gpu = method.settings.compile, method.network.source.is_cuda
    return method.settings.method in COMPILED and (choice == "on" or (choice == "auto" and on_gpu))


def package_path(method: Method, sizes: tuple[Size, Size]) -> Path:
    """Named after all that is built into it."""
    network, device = method.network, method.network.source.device
    processor = torch.cuda.get_device_name(device) if device.type == "cuda" else torch.backends.cpu.get_cpu_capability()
    model = (network.fingerprint, network.card, network.precision, type(method), method.profile_id)
    facts = (torch.__version__, processor, device, model, sizes)
    digest = hashlib.sha256(repr(facts).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tta_ros")
    return cache / f"{digest.hexdigest()[:32]}.pt2"


def load(path: Path, method: Method, image: Tensor) -> Stage:
    from torch._inductor import aoti_load_package

    with torch.cuda.device(image.get_device()):
        model = aoti_load_package(str(path), run_single_threaded=True)  # else it waits on events, which graphs forbid

    def stage() -> Tensor:
        return model(image, *method.inputs())

    captured = image.is_cuda and method.settings.graphs
    return graphs.capture({"infer": stage}, method.bank.working)["infer"] if captured else stage


class Compilation:
    def __init__(self, method: Method, image: Tensor, sizes: tuple[Size, Size]) -> None:
        self._method, self._image, self._sizes = method, image, sizes
        self._path = package_path(method, sizes)
        self._frames = 0
        self._compiler: subprocess.Popen[bytes] | None = None
        self.over = False

    def poll(self, *, wait: bool = False) -> Stage | None:
        """Call it with each frame until it is `over`. It returns the stage once, if all goes well."""
        self._frames += 1
        try:
            if not self._compiler and not self._path.exists():
                if not wait and self._frames < FRAMES_BEFORE_COMPILING:
                    return None
                self._compiler = self._start()
            if self._compiler and (self._compiler.wait() if wait else self._compiler.poll()) is None:
                return None
            self.over = True
            os.utime(self._path)  # the cache drops what has been unused longest
            return load(self._path, self._method, self._image)
        except Exception as error:  # whatever it was, masks must go on
            self.over = True
            with suppress(OSError):
                self._path.unlink()  # if it is damaged, the next start compiles afresh
            reason = f"see {self._path.with_suffix('.log')}" if isinstance(error, FileNotFoundError) else error
            logging.getLogger("tta_ros").warning("Going on without compilation: %s", reason)
            return None

    def _start(self) -> subprocess.Popen[bytes]:
        precision = str(self._method.network.precision).removeprefix("torch.")
        settings: Settings = replace(self._method.settings, precision=precision, compile="off")
        command = [sys.executable, "-m", "tta_ros.runtime.compiler", json.dumps([asdict(settings), *self._sizes])]
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._path.with_suffix(".log").open("wb") as log:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        weakref.finalize(self, _stop, process)
        return process


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
