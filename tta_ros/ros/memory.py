"""Keeping `state_file` up to date, off the frame path."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tta_ros.domains import state
from tta_ros.errors import StateError
from tta_ros.ros.worker import Worker
from tta_ros.segmenter import Segmenter


class Memory:
    def __init__(self, state_file: str, segmenter: Segmenter, worker: Worker) -> None:
        self.path = Path(state_file).expanduser() if state_file else None
        self._segmenter, self._worker = segmenter, worker
        self._writer = ThreadPoolExecutor(1, "state_file")
        self._last_save = time.monotonic()
        self._saving = False
        self.fault = ""
        self._refused = False
        if self.path and self.path.exists():
            try:
                segmenter.load(self.path)
            except StateError as error:  # a vehicle needs its masks more than its memory
                self._refused = True
                self._report(f"{error}. Starting afresh; the file is left as it is, and nothing is saved")

    def save_if_due(self, period: float) -> None:
        if self.path and not self._saving and time.monotonic() - self._last_save >= period:
            self._saving = True
            self._writer.submit(self._save)

    def save(self) -> str:
        """Returns what went wrong, or nothing."""
        return self._writer.submit(self._save).result()

    def close(self) -> None:
        self.save()
        self._writer.shutdown()

    def _save(self) -> str:
        if self.path is None:
            return "the state_file parameter is not set"
        try:
            if not self._refused:
                with self._worker.paused():
                    snapshot = self._segmenter.snapshot()
                state.write(snapshot, self.path)
                self.fault = ""
        except StateError as error:
            self._report(str(error))
        finally:
            self._last_save, self._saving = time.monotonic(), False
        return self.fault

    def _report(self, fault: str) -> None:
        if fault != self.fault:
            logging.getLogger("tta_ros").error(fault)
        self.fault = fault
