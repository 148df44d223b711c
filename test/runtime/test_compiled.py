import shutil

import numpy as np
import pytest
import torch
from helpers import SMALL, frames, save_profile

from tta_ros import Segmenter
from tta_ros.runtime import compiled


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return {"input_size": SMALL, "precision": "float32"}


def is_compiled(segmenter):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        segmenter.predict(frames("fog")[0])
    return not any(event.name == "aten::softmax" for event in profile.events())


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
@pytest.mark.skipif(torch.__version__ < "2.8", reason="needs AOTInductor")
def test_masks_go_on_while_it_compiles_and_then_follow_the_state(model, tmp_path):
    model |= {"profile": save_profile(Segmenter(method="frozen"), tmp_path / "profile", SMALL), "graphs": False}
    fast, eager = (Segmenter(**model, compile=choice) for choice in ("on", "off"))
    for rgb in frames("clear") * 3:
        assert np.array_equal(fast(rgb).mask, eager(rgb).mask)
    assert [path.suffix for path in tmp_path.glob("cache/tta_ros/*")] == [".log"]
    assert not is_compiled(fast)
    assert not is_compiled(eager)
    fast.warm_up(SMALL, compiled=True)
    assert is_compiled(fast)
    for rgb in frames("fog") + frames("clear", 3) + frames("fog", 3):
        assert np.mean(fast(rgb).mask == eager(rgb).mask) > 0.995
    assert fast.method.report()["strength"] > 0.5
    assert is_compiled(Segmenter(**model, compile="on"))


def test_a_compiler_that_fails_or_a_damaged_package_costs_no_mask(model, monkeypatch, caplog):
    monkeypatch.setenv("CXX", "/no/such/compiler")
    expected = Segmenter(**model, method="frozen")(rgb := frames("fog")[0]).mask
    first, second = (Segmenter(**model, method="frozen", compile="on") for _ in range(2))
    first.warm_up(SMALL, compiled=True)
    compiled.package_path(second.method, (SMALL, SMALL)).write_bytes(b"cut short")
    assert np.array_equal(first(rgb).mask, expected)
    assert np.array_equal(second(rgb).mask, expected)
    assert caplog.text.count("Going on without compilation") == 2
    assert not compiled.package_path(second.method, (SMALL, SMALL)).exists()


def test_a_package_is_never_taken_for_another(model, tmp_path):
    profile = save_profile(Segmenter(method="frozen"), tmp_path / "profile", SMALL)
    changes = [{}, {"method": "frozen"}, {"precision": "bfloat16"}, {"profile": profile}]
    methods = [Segmenter(**model | change).method for change in changes]
    paths = {compiled.package_path(method, (size, size)) for method in methods for size in (SMALL, (64, 64))}
    assert len(paths) == 8
