"""A thread that works for cameras. Each has room for one waiting job, and the newest wins."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager


class Worker:
    def __init__(self, name: str = "segmentation", niceness: int = 0) -> None:
        """`niceness` is added to the thread's, and passes to the threads that it starts."""
        self._niceness = niceness
        self._waiting: dict[str, Callable[[], None]] = {}
        self._changed = threading.Condition()
        self._busy = False
        self._pauses = 0
        self._running = True
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def offer(self, camera: str, job: Callable[[], None]) -> bool:
        """True if it displaced a waiting job. The camera keeps its place in the queue, so all get their turn."""
        with self._changed:
            displaced = camera in self._waiting
            self._waiting[camera] = job
            self._changed.notify_all()
        return displaced

    def run(self, job: Callable[[], None]) -> None:
        """Run one job on the thread, and wait for it. Its exception is raised here."""
        done: Future[None] = Future()

        def attempt() -> None:
            try:
                job()
                done.set_result(None)
            except Exception as error:
                done.set_exception(error)

        self.offer("", attempt)
        done.result()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Get in between two jobs. A plain lock could be starved by a busy camera."""
        with self._changed:
            self._pauses += 1
            self._changed.wait_for(lambda: not self._busy)
            try:
                yield
            finally:
                self._pauses -= 1
                self._changed.notify_all()

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not (self._busy or self._waiting) or not self._running)

    def discard(self) -> None:
        """On return, nothing runs or waits."""
        with self.paused():
            self._waiting.clear()

    def stop(self) -> None:
        with self.paused():
            self._running = False
        self._thread.join()

    def _run(self) -> None:
        os.nice(self._niceness)  # on Linux, of this thread alone
        while True:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: (self._waiting and not self._pauses) or not self._running)
                if not self._running:
                    return
                job = self._waiting.pop(next(iter(self._waiting)))
                self._busy = True
            job()
