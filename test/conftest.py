import json
import os
import signal
import subprocess
import sys
import tempfile

import cv2
import pytest
from click.testing import CliRunner
from helpers import SMALL, drive, frames, save_profile, tiny_segmenter
from hypothesis import settings

from tta_ros import Segmenter
from tta_ros.cli.main import main
from tta_ros.frames.folders import write_png
from tta_ros.inference import predictor
from tta_ros.ros.transport import isolate

isolate()
HUB_VARIABLES, _empty_cache = ("HF_HUB_OFFLINE", "HF_HUB_CACHE"), tempfile.TemporaryDirectory()
# The user's own values, handed down to worker processes, which inherit those set below.
_own = os.environ.setdefault("TTA_ROS_TEST_HUB", json.dumps([os.environ.get(name) for name in HUB_VARIABLES]))
_merged = os.environ | dict(zip(HUB_VARIABLES, json.loads(_own), strict=True))
WITH_THE_HUB = {name: value for name, value in _merged.items() if value is not None}
assert "huggingface_hub.constants" not in sys.modules  # which reads these once
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=_empty_cache.name)  # a test that wants the teacher names it
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # tests import onnxruntime themselves
predictor.OPENVINO_IS_FASTER = False  # converting takes seconds. Its own tests ask for it, and nodes choose it
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
for _number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(_number) == signal.SIG_IGN:  # as under nohup. Children inherit that, but not a handler
        signal.signal(_number, lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log file names that are not UTF-8, which a worker process could not send."""
    report = yield
    report.sections = [(title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections]
    return report


@pytest.fixture(scope="session")
def tiny_profile(tmp_path_factory):
    return save_profile(tiny_segmenter("frozen"), tmp_path_factory.mktemp("profile") / "tiny.safetensors")


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("données d'essai")
    for condition in ("clear", "fog"):
        for index, (rgb, shot) in enumerate(zip(frames(condition), drive(condition), strict=True)):
            write_png(root / condition / "images" / f"{index}.png", rgb)
            label = cv2.resize(shot.label, SMALL, interpolation=cv2.INTER_NEAREST)
            write_png(root / condition / "labels" / f"{index}.png", label)
    return root


@pytest.fixture(scope="session")
def dinov2():
    """The real teacher's folder."""
    code = "from tta_ros.models.hub import locate; print(locate('facebook/dinov2-small', 'model.safetensors'))"
    found = subprocess.run([sys.executable, "-c", code], env=WITH_THE_HUB, capture_output=True, text=True)
    if found.returncode:
        pytest.skip("needs facebook/dinov2-small, from the hub or its cache")
    return found.stdout.splitlines()[-1]


@pytest.fixture(scope="session")
def street_profile(tmp_path_factory):
    return save_profile(Segmenter(method="frozen"), tmp_path_factory.mktemp("profile") / "street.safetensors", SMALL)


@pytest.fixture
def cli():
    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke
