"""Where work that no mask waits for is done: beside the camera's thread or, so that results repeat, on it."""

from collections.abc import Callable
from contextlib import suppress

import torch

from tta_ros.adaptation.worker import Worker
from tta_ros.errors import DeviceLostError
from tta_ros.inference.device import PATIENT, Stream

NICENESS = 19  # but not SCHED_IDLE: starved by other programs while it holds the GIL, it would stall masks for a second


class Lane:
    def __init__(self, name: str, device: torch.device, *, background: bool) -> None:
        self._worker = Worker(name, NICENESS) if background else None
        self._stream = Stream(device, PATIENT)

    def offer(
        self, camera: str, job: Callable[[Callable[[], None]], None], failed: Callable[[Exception], None]
    ) -> None:
        """The job is given a function that waits for the device, to call before it hands any tensor on."""

        def run() -> None:
            try:
                with self._stream.current():
                    job(self._stream.wait)
            except Exception as error:  # whatever it was, masks must go on
                failed(error)

        def run_beside() -> None:
            with suppress(DeviceLostError):  # the next frame raises it. This thread must live, or `close` would hang
                run()

        if self._worker:
            self._worker.offer(camera, run_beside)
        else:
            run()

    def wait(self) -> None:
        if self._worker:
            self._worker.wait()

    def close(self) -> None:
        if self._worker:
            self._worker.stop()
