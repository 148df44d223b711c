import shutil

import numpy as np
import pytest
import torch
from helpers import SMALL, frames, save_tiny_segformer

from tta_ros import Segmenter
from tta_ros.inference import aoti


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return {"input_size": SMALL, "precision": "float32", "device": "cpu"}


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
@pytest.mark.skipif(torch.__version__ < "2.8", reason="needs AOTInductor")
def test_masks_go_on_while_it_compiles_and_then_follow_the_state(model, street_profile, monkeypatch):
    fast, eager = (Segmenter(**model, profile=street_profile, compile=choice) for choice in ("on", "auto"))
    assert np.array_equal(fast(rgb := frames("clear")[0]).mask, eager(rgb).mask)
    assert fast.backends["network"] == "eager"
    fast.warm_up(SMALL, compiled=True)
    for rgb in frames("fog", 8):
        assert np.mean((result := fast(rgb)).mask == eager(rgb).mask) > 0.995
    assert (fast.backends["network"], eager.backends["network"], result.strength > 0) == ("aotinductor", "eager", True)
    monkeypatch.setenv("CXX", "/no/such/compiler")
    (again := Segmenter(**model, compile="on")).warm_up(SMALL, compiled=True)
    again(rgb)
    assert again.backends["network"] == "aotinductor"


def test_a_compiler_that_fails_or_a_damaged_package_costs_no_mask(model, monkeypatch, caplog):
    monkeypatch.setattr("sys.executable", "false")
    expected = Segmenter(**model, method="frozen")(rgb := frames("fog")[0]).mask
    first, second = (Segmenter(**model, method="frozen", compile="on") for _ in range(2))
    first.warm_up(SMALL, compiled=True)
    package = aoti.package_path(second.network, False, [[1, 3, *SMALL[::-1]], list(second.network.source.shape)])
    package.write_bytes(b"cut short")
    second.warm_up(SMALL, compiled=True)
    assert np.array_equal(first(rgb).mask, expected)
    assert np.array_equal(second(rgb).mask, expected)
    assert caplog.text.count("goes on without aotinductor") == 2
    assert not package.exists()


def test_an_old_torch_starts_no_compiler(model, monkeypatch, caplog, tmp_path):
    segmenter = Segmenter(**model, method="frozen", compile="on")
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.4.0"))
    segmenter.warm_up(SMALL, compiled=True)
    assert "needs PyTorch 2.7" in caplog.text
    assert not (tmp_path / "cache").exists()


def test_a_package_is_never_taken_for_another(model, tmp_path):
    changes = [{}, {"precision": "bfloat16"}, {"model": save_tiny_segformer(tmp_path)}]
    networks = [Segmenter(**model | change, method="frozen").network for change in changes]
    cases = [(False, [[64]]), (True, [[64]]), (False, [[96]])]
    assert len({aoti.package_path(network, *case) for network in networks for case in cases}) == 9
