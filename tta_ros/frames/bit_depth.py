"""Wide samples to bytes. Cameras put 10, 12 or 14 bits into 16, and no header says how many."""

import cv2
import numpy as np

_DEPTHS = (8, 10, 12, 14, 16)
_MARGIN = 2  # rows at the top and the bottom, where some cameras embed counters
_UNIT_PEAK = 2.0  # floats from 0 to 1 overshoot a little after sharpening or resizing
LOOK_AHEAD = 64  # frames, evenly spread, from which a recording's depth is found


def white_level(samples: np.ndarray) -> int:
    """The lowest usual full scale that holds the frame. A dark frame may give too low a one."""
    inner = samples[_MARGIN:-_MARGIN] if len(samples) > 4 * _MARGIN else samples
    peak = inner.max()
    if samples.dtype.kind == "f" and peak <= _UNIT_PEAK:
        return 1
    return next((2**bits - 1 for bits in _DEPTHS if peak < 2**bits), 2**16 - 1)


class BitDepth:
    """One camera's. Unless `bits` are given, it is the most that any frame has needed, so it holds in the dark."""

    def __init__(self, bits: int = 0, white: int = 0) -> None:
        self.bits, self.white = bits, white

    def to_bytes(self, samples: np.ndarray) -> np.ndarray:
        if samples.dtype == np.uint8:
            return samples
        if self.bits and samples.dtype == np.uint16:
            return cv2.convertScaleAbs(samples, alpha=255 / (2**self.bits - 1))
        self.white = max(self.white, white_level(samples))
        return cv2.convertScaleAbs(samples, alpha=255 / self.white)
