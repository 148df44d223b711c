"""What glibc's allocator does with freed memory. Other allocators are left alone."""

import ctypes
import platform
import time

TRIM_PERIOD = 60.0  # seconds
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """Large blocks would go back to the kernel, so each frame would fault its buffers in afresh."""
    if _GLIBC:
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, megabytes in ((trim_threshold, 512), (top_pad, 64), (mmap_threshold, 32)):
            _GLIBC.mallopt(option, megabytes << 20)


class Trimmer:
    """Buffers wander through the heap, and each page that they touch stays resident until it is handed back."""

    def __init__(self) -> None:
        self._trimmed = time.monotonic()

    def trim_if_due(self) -> None:
        if _GLIBC and time.monotonic() - self._trimmed >= TRIM_PERIOD:
            _GLIBC.malloc_trim(0)
            self._trimmed = time.monotonic()
