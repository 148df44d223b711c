import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import frames, tiny_model, tiny_segmenter
from hypothesis import given
from hypothesis import strategies as st

from tta_ros import Segmenter, storage
from tta_ros.config import METHODS
from tta_ros.errors import StateError
from tta_ros.storage import Stored

DRIVE = frames("clear", 6) + frames("night", 6) + frames("fog", 6)


def driven(method="auto", **settings):
    segmenter = tiny_segmenter(method, **settings)
    for rgb in DRIVE:
        segmenter(rgb)
    return segmenter


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    driven().save(path := tmp_path_factory.mktemp("state") / "state")
    return path.read_bytes()


@pytest.mark.parametrize("method", METHODS)
def test_a_restarted_segmenter_goes_on_as_if_it_had_never_stopped(method, tmp_path):
    original, restarted = driven(method), tiny_segmenter(method)
    original.rename({1: "nuit étoilée"})
    original.save(tmp_path / "state")
    restarted.load(tmp_path / "state")
    for rgb in frames("night", 4, start=500):
        before, after = original(rgb), restarted(rgb)
        assert (after.domain, after.domain_name) == (before.domain, before.domain_name) == (1, "nuit étoilée")
        assert np.array_equal(before.mask, after.mask)
    ours, theirs = original.snapshot().under("set/"), restarted.snapshot().under("set/")
    assert ours.keys() == theirs.keys()
    assert all(np.array_equal(array, theirs[name]) for name, array in ours.items())


@given(st.data())
def test_damage_anywhere_is_noticed_or_harmless(content, tmp_path_factory, data):
    path, place = tmp_path_factory.getbasetemp() / "damaged", data.draw(st.integers(0, len(content) - 1))
    flipped = content[:place] + bytes([content[place] ^ data.draw(st.integers(1, 255))]) + content[place + 1 :]
    path.write_bytes(content)
    whole = Stored.read(path, "state file")
    path.write_bytes(data.draw(st.sampled_from([flipped, content[:place]])))
    try:
        read = Stored.read(path, "state file")
    except StateError:
        return
    assert read.facts == whole.facts
    assert all(np.array_equal(array, read.arrays[name]) for name, array in whole.arrays.items())


@pytest.mark.parametrize("cause", ["damaged", "another model", "method 'auto', not 'tent'", "not a tta_ros state"])
def test_a_file_that_is_not_ours_is_named_and_never_overwritten(content, tiny_profile, tmp_path, cause):
    content = {"damaged": content[:-9], "not a tta_ros state": tiny_profile.read_bytes()}.get(cause, content)
    (path := tmp_path / "state").write_bytes(content)
    segmenter = Segmenter(tiny_model(seed=cause == "another model"), "tent" if "tent" in cause else "auto")
    segmenter(DRIVE[0])
    for use in (segmenter.load, segmenter.save):
        with pytest.raises(StateError, match=cause):
            use(path)
    assert path.read_bytes() == content
    assert segmenter.domains == {0: "clear"}


def test_a_later_format_a_smaller_bank_and_another_models_profile_are_refused(
    content, tiny_profile, tmp_path, monkeypatch
):
    (path := tmp_path / "state").write_bytes(content)
    with pytest.raises(StateError, match="raise max_domains"):
        tiny_segmenter(max_domains=2).load(path)
    with pytest.raises(StateError, match="another model"):
        Segmenter(tiny_model(seed=1), profile=tiny_profile)
    monkeypatch.setitem(storage.LATEST_FORMATS, "state file", 1)
    with pytest.raises(StateError, match="has format 2"):
        tiny_segmenter().load(path)


def test_a_full_disk_keeps_the_last_state(content, tmp_path):
    (path := tmp_path / "state").write_bytes(content)
    segmenter, limits = driven(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(StateError, match="cannot write"):
            segmenter.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], content)


@pytest.mark.parametrize("delay", [0.01, 0.023, 0.037, 0.05])
def test_kill_9_in_the_middle_of_saving_keeps_a_whole_state(content, tmp_path, delay):
    (path := tmp_path / "state").write_bytes(content)
    saver = """if True:
        import sys, pathlib, numpy
        from tta_ros.storage import Stored
        path = pathlib.Path(sys.argv[1])
        stored = Stored.read(path, "state file")
        stored.arrays["ballast"] = numpy.zeros(500_000)
        print(flush=True)
        for _ in range(2000):
            stored.write(path)
    """
    with subprocess.Popen([sys.executable, "-c", saver, path], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(delay)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    (segmenter := tiny_segmenter()).load(path)
    assert len(segmenter.domains) == 3
