"""Freed memory is kept for the next frame, but not for good."""

import mmap
import platform
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import frames, tiny_model

from tta_ros import Segmenter
from tta_ros.inference import heap

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")


def is_resident(address):
    with Path("/proc/self/pagemap").open("rb", buffering=0) as pages:
        pages.seek(8 * (address // mmap.PAGESIZE))
        return bool(int.from_bytes(pages.read(8), "little") >> 63)


@pytest.mark.parametrize("learns", [True, False])
def test_a_segmenter_hands_freed_pages_back_once_in_each_period(monkeypatch, learns):
    segmenter, (rgb,) = Segmenter(tiny_model(19), "frozen", "cpu"), frames("clear", 1)
    segmenter.predict(rgb)
    go_on = segmenter.learn if learns else partial(segmenter.predict, rgb)
    blocks = [np.ones(1 << 20, np.uint8) for _ in range(40)]
    freed = [block.ctypes.data + len(block) // 2 for block in blocks[::2]]
    del blocks[::2]  # holes between blocks that stay, as in a heap that has run for long
    monkeypatch.setattr(heap, "TRIM_PERIOD", np.inf)
    go_on()
    assert all(map(is_resident, freed))
    monkeypatch.setattr(heap, "TRIM_PERIOD", 0)
    go_on()
    resident = sum(map(is_resident, freed))
    if learns:
        assert resident == 0
    else:  # the frame that follows the trim may fill a few holes
        assert resident < len(freed) / 2
