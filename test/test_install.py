"""Each way of installing, run from outside the checkout. The libraries come from this environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import frames

from tta_ros.ros.client import Client

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy, since builds write beside their source."""
    litter = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "install", "log", "demo")
    return shutil.copytree(ROOT, tmp_path / "src/tta_ros", ignore=litter)


def check_installation(prefix, environment, home):
    where = run(sys.executable, "-c", "import tta_ros; print(tta_ros.__file__)", env=environment, cwd=home)
    assert home in Path(where).parents
    for path in (*ROOT.glob("launch/*.py"), *ROOT.glob("config/*"), ROOT / "package.xml"):
        assert (prefix / "share/tta_ros" / path.relative_to(ROOT)).read_bytes() == path.read_bytes()
    assert (prefix / "share/ament_index/resource_index/packages/tta_ros").exists()
    command = [prefix / "lib/tta_ros/segmentation", "--ros-args", "-r", "__ns:=/installed"]
    with subprocess.Popen(command, env=environment, cwd=home) as node, Client("/installed", node) as client:
        try:
            client.connect()
            mask, domain = client.segment(frames("clear")[0])
        finally:
            node.terminate()
    assert (mask[-1, 80], domain["name"]) == (0, "clear")


def activated(**variables):
    return {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", **variables}


def test_a_wheel_built_from_the_source_archive(source, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--ignore-installed"]
    run(*pip, "--prefix", prefix := tmp_path / "prefix", *tmp_path.glob("*.whl"))
    shutil.rmtree(source)
    environment = activated(PYTHONPATH=f"{next(prefix.glob('lib/*/site-packages'))}:{os.environ.get('PYTHONPATH', '')}")
    check_installation(prefix, environment, tmp_path)
    assert "self-train" in run(prefix / "bin/tta-ros", "--help", env=environment, cwd=tmp_path)


@pytest.mark.parametrize("flags", [[], ["--symlink-install"]], ids=["copied", "linked"])
def test_colcon(source, tmp_path, flags):
    run(sys.executable, "-m", "colcon", "build", *flags, cwd=tmp_path, env=activated())
    sourced = run(
        "sh",
        "-c",
        "COLCON_CURRENT_PREFIX=$PWD/install . install/local_setup.sh && env -0",
        cwd=tmp_path,
        env=activated(),
    )
    environment = dict(entry.split("=", 1) for entry in sourced.split("\0") if entry)
    check_installation(tmp_path / "install/tta_ros", environment, tmp_path)
