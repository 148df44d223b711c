"""Keeping `state_file` up to date, off the frame path."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor

from tta_ros.adaptation.worker import Worker
from tta_ros.config import NodeSettings
from tta_ros.errors import StateError
from tta_ros.segmenter import Segmenter
from tta_ros.state_file import InUse, StateFile

SOON = 5.0  # seconds between saves when the domains have changed


class Memory:
    """A vehicle needs its masks more than its memory, so no fault here stops the node."""

    def __init__(self, options: NodeSettings, segmenter: Segmenter, worker: Worker) -> None:
        self.file = StateFile(options.state_file, options.history_days) if options.state_file else None
        self._segmenter, self._worker = segmenter, worker
        self._writer = ThreadPoolExecutor(1, "state_file")
        self._last_save = time.monotonic()
        self._saving = False
        self.fault = ""
        self._refused = False
        if self.file:
            self._open(self.file)
        self._saved_domains = segmenter.domains

    def save_if_due(self, period: float) -> None:
        if self._segmenter.domains != self._saved_domains:
            period = min(period, SOON)
        if self.file and not self._saving and time.monotonic() - self._last_save >= period:
            self._saving = True
            self._writer.submit(self._save)

    def save(self) -> str:
        """Returns what went wrong, or nothing."""
        return self._writer.submit(self._save).result()

    def archive(self) -> None:
        """Put all that was learned into the history."""
        if self.file and not self.save():
            self._writer.submit(self.file.archive).result()

    def close(self) -> None:
        self.save()
        self._writer.shutdown()
        if self.file:
            self.file.unlock()

    def _open(self, file: StateFile) -> None:
        try:
            file.lock()
        except InUse as error:  # for good: once the other has gone, the file holds work that we never loaded
            self._refuse(f"{error}. This node starts from it and saves nothing: give each its own state_file")
        except StateError as error:  # the disk may yet become writable
            self._report(str(error))
        try:
            file.load(self._segmenter)
        except StateError as error:
            file.unlock()
            self._refuse(f"{error}. Starting afresh; the file is left as it is, and nothing is saved")

    def _save(self) -> str:
        if self.file is None:
            return "the state_file parameter is not set"
        try:
            if not self._refused:
                with self._worker.paused():
                    self._saved_domains, snapshot = self._segmenter.domains, self._segmenter.snapshot()
                self.file.write(snapshot)
                self.fault = ""
        except InUse as error:
            self._refuse(f"{error}. This node saves nothing: give each its own state_file")
        except StateError as error:
            self._report(str(error))
        except Exception as error:  # nobody reads a periodic save's future
            self._report(f"cannot save the state: {type(error).__name__}: {error}")
        finally:
            self._last_save, self._saving = time.monotonic(), False
        return self.fault

    def _refuse(self, fault: str) -> None:
        self._refused = True
        self._report(fault)

    def _report(self, fault: str) -> None:
        if fault != self.fault:
            logging.getLogger("tta_ros").error(fault)
        self.fault = fault
