"""How PyTorch's threads wait for work."""

import os


def shorten_spinning() -> None:
    """Idle threads spin for milliseconds, on cores that others need. Call this before PyTorch loads.

    It is not done on importing this package, or the launch file would pass it on to the robot's other nodes.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "30000")
