"""Each thread's stream, and a GPU that is lost."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager, nullcontext

import pytest
import torch
from helpers import frames, save_tiny_segformer

from tta_ros.adaptation.lane import Lane
from tta_ros.errors import DeviceLostError
from tta_ros.inference.device import URGENT, Stream
from tta_ros.inference.stage import report_fallback

CUDA = torch.device("cuda", 0)


@pytest.fixture
def driver(monkeypatch):
    """Streams that keep a log, and all fail once the context is `lost`."""

    class Driver:
        lost, log = False, []

        def __init__(self, device=None, priority=None):
            self.priority = priority

        def wait_stream(self, other):
            self.log.append("after the weights")

        def synchronize(self):
            if self.lost:
                raise RuntimeError("CUDA error: an illegal memory access was encountered")
            self.log.append("wait")

        @contextmanager
        def using(self):
            self.log.append(self.priority)
            yield

    stand_ins = {"Stream": Driver, "default_stream": Driver, "stream": Driver.using, "device": nullcontext}
    for name, value in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, value)
    return Driver


def test_a_lane_works_on_a_stream_that_yields_to_the_cameras(driver):
    Lane("learner", CUDA, background=False).offer("", lambda wait: wait(), pytest.fail)
    first, priority, last = driver.log
    assert (first, last) == ("after the weights", "wait")
    assert priority > URGENT  # CUDA serves the lower number first


@pytest.mark.parametrize("lost", [False, True])
def test_an_error_is_a_lost_device_only_if_the_context_is_gone(driver, lost):
    driver.lost = lost
    with pytest.raises(DeviceLostError if lost else RuntimeError), Stream(CUDA, URGENT).current():
        raise RuntimeError("CUDA error")
    with pytest.raises(DeviceLostError) if lost else nullcontext():
        report_fallback("network", "cuda graphs", RuntimeError("CUDA error"), CUDA)


def test_a_lane_can_be_closed_after_it_has_lost_the_device(driver):
    driver.lost, tried, lane = True, threading.Event(), Lane("learner", CUDA, background=True)

    def failed(error):
        tried.set()
        raise error

    lane.offer("", lambda wait: wait(), failed)
    assert tried.wait(30)
    (closing := threading.Thread(target=lane.close, daemon=True)).start()
    closing.join(10)
    assert not closing.is_alive()


LOSES_THE_CONTEXT = """
import torch
from tta_ros.inference import device
from tta_ros.methods import base

def fail(*_):
    raise RuntimeError("CUDA error: an illegal memory access was encountered")

class Fatal(base.Method):
    steps = ("learn",)

    def learn(self, image, logits):
        real, torch.cuda.default_stream, self.predict = device.raise_if_lost, fail, fail
        device.raise_if_lost = lambda _: real(torch.device("cuda"))
"""


def test_a_lost_context_ends_the_node_so_that_it_can_be_started_again(tmp_path):
    from tta_ros.ros.client import Client, node_process
    from tta_ros.ros.engine import DEVICE_LOST
    from tta_ros.ros.messages import image_message

    (method := tmp_path / "fatal.py").write_text(LOSES_THE_CONTEXT)
    settings = {"model": str(save_tiny_segformer(tmp_path)), "method": str(method), "device": "cpu"}
    with (
        (tmp_path / "log").open("w") as log,
        node_process("-r", "__ns:=/lost", log=log, input_size="64x64", **settings) as process,
        Client("/lost", process) as client,
    ):
        client.connect()
        client.segment(rgb := frames("fog", 1)[0])
        client.camera.publish(image_message(rgb, client.header()))
        assert process.wait(30) == DEVICE_LOST != 0
    assert "context is lost" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("code", "given", "expected"),
    [
        ("from tta_ros import Segmenter", {}, "30000"),
        ("from tta_ros.__main__ import main\ntry: main()\nexcept SystemExit: import torch", {}, "30000"),
        ("from tta_ros import Segmenter", {"OMP_WAIT_POLICY": "passive"}, "0"),
        ("import tta_ros.ros.launching, torch", {}, "300000"),
    ],
    ids=["python", "a command", "the user's choice", "the launch file"],
)
def test_how_long_idle_threads_spin(code, given, expected):
    env = (
        {key: value for key, value in os.environ.items() if "OMP_" not in key} | given | {"OMP_DISPLAY_ENV": "verbose"}
    )
    shown = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True).stderr
    if "GOMP_SPINCOUNT" not in shown:
        pytest.skip("needs a PyTorch that uses GNU OpenMP")
    assert f"GOMP_SPINCOUNT = '{expected}'" in shown
