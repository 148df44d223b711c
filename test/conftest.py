import cv2
import pytest
from click.testing import CliRunner
from helpers import SMALL, drive, frames, save_profile, tiny_segmenter
from hypothesis import settings

from tta_ros.cli.main import main
from tta_ros.frames.folders import write_png
from tta_ros.ros.transport import isolate

isolate()
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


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


@pytest.fixture
def cli():
    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke
