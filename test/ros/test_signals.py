"""Which signals the node takes as a request to end."""

import subprocess
import sys

import pytest

SCRIPT = """
import signal, sys
from tta_ros.ros.main import _on_signals

signal.signal(signal.{name}, signal.{inherited})
_on_signals(lambda *_: sys.exit(7))
signal.raise_signal(signal.{name})
"""


@pytest.mark.parametrize("inherited", ["SIG_DFL", "SIG_IGN"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"])
def test_a_node_that_was_detached_from_its_terminal_outlives_it(name, inherited):
    outlives = inherited == "SIG_IGN" and name in ("SIGHUP", "SIGQUIT")
    script = SCRIPT.format(name=name, inherited=inherited)
    assert subprocess.run([sys.executable, "-c", script]).returncode == (0 if outlives else 7)
