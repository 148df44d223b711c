"""The device: choosing it and its number format, sharing it between threads, and noticing its loss."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import nn

from tta_ros.config import Settings
from tta_ros.errors import DeviceLostError, SettingError, first_line
from tta_ros.inference.heap import keep_freed_memory
from tta_ros.models.loading import load_network
from tta_ros.models.network import Network

URGENT, PATIENT = -1, 0  # CUDA's stream priorities. The default stream has the lowest, so the camera needs its own.


def place_network(
    model: str | Path | nn.Module, settings: Settings, *, weights_learn: bool = False
) -> tuple[Network, Path | None]:
    """The network, ready to run, and the profile to use with it."""
    device = choose_device(settings.device)
    network, own_profile = load_network(model)
    network.place(device, choose_precision(settings.precision, device), weights_learn=weights_learn)
    keep_freed_memory()
    return network, Path(settings.profile).expanduser() if settings.profile else own_profile


def choose_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(name.partition(":")[2] or 0)
    if not torch.cuda.is_available() or index >= torch.cuda.device_count():
        raise SettingError(f"device is '{name}', but PyTorch {torch.__version__} finds no such GPU: use cpu or auto")
    return torch.device("cuda", index)


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    if name != "auto":
        return getattr(torch, name)
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
    # Without these instructions bfloat16 is emulated, and slower than float32.
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.bfloat16 if native else torch.float32


class Stream:
    """One thread's queue of work on a GPU. On a CPU it does nothing."""

    def __init__(self, device: torch.device, priority: int) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device, priority=priority) if device.type == "cuda" else None

    @contextmanager
    def current(self) -> Iterator[None]:
        """Gradients are allowed inside: callers wrap inference in `inference_mode` by habit."""
        try:
            with torch.inference_mode(False), torch.no_grad():
                if self._stream is None:
                    yield
                else:
                    self._stream.wait_stream(torch.cuda.default_stream(self._device))  # which loaded the weights
                    with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
                        yield
        except RuntimeError:
            raise_if_lost(self._device)
            raise

    def wait(self) -> None:
        """Call it before another thread reads the results, or frees the inputs."""
        if self._stream is not None:
            self._stream.synchronize()


def raise_if_lost(device: torch.device) -> None:
    """After an illegal access or a driver reset, every CUDA call fails until the process ends."""
    if device.type == "cuda":
        try:
            torch.cuda.default_stream(device).synchronize()
        except RuntimeError as error:
            raise DeviceLostError(f"the GPU's context is lost: {first_line(error)}") from error
