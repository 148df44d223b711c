import fcntl
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tta_ros.ros import shared_memory, transport

PROFILE = Path(__file__).parents[2] / "config/fastdds.xml"


def texts(profile, tag):
    return [element.text for element in ElementTree.parse(profile).findall(f".//{{*}}{tag}")]


def test_the_profile_for_users_leaves_the_network_to_ros():
    """ROS_LOCALHOST_ONLY swaps the built-in transports for a local one, but keeps any that a profile names."""
    assert (texts(PROFILE, "type"), texts(PROFILE, "useBuiltinTransports")) == (["SHM"], [])


def test_a_profile_of_the_users_own_stays(monkeypatch):
    assert transport.for_large_images(PROFILE) == {}
    for name in transport.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    assert set(transport.for_large_images(PROFILE).values()) == {str(PROFILE)}


@pytest.mark.parametrize("drivers", [0, 1, 2])
def test_the_node_and_two_drivers_fit_in_dockers_shared_memory_in_any_order(monkeypatch, tmp_path, drivers):
    total, driver = 64 * 2**20, int(*texts(PROFILE, "segment_size")) + 2**20
    assert texts(transport.LOOPBACK, "segment_size") == texts(PROFILE, "segment_size") == [str(shared_memory.SEGMENT)]
    monkeypatch.setattr(shared_memory, "FOLDER", tmp_path)
    monkeypatch.setattr(shared_memory, "_space", lambda: (total, total - drivers * driver))
    with shared_memory.making_room() as shortage:
        fitted = os.environ[transport.VARIABLES[0]]
        assert 1920 * 1080 * 3 < int(*texts(fitted, "segment_size")) < total - 2 * driver
        assert texts(fitted, "address") == texts(transport.LOOPBACK, "address")
    assert ("--shm-size" in shortage) == (drivers == 2)
    assert os.environ[transport.VARIABLES[0]] == str(transport.LOOPBACK)


def test_only_our_own_dead_segments_are_removed(monkeypatch, tmp_path):
    monkeypatch.setattr(shared_memory, "FOLDER", tmp_path)
    kept = {"live", "live_el", "live_tta_ros", "foreign", "foreign_el"}
    for name in (*kept, "dead", "dead_el", "dead_tta_ros"):
        (tmp_path / name).touch()
    with (tmp_path / "live_el").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with shared_memory.making_room():
            assert {path.name for path in tmp_path.iterdir()} == kept
