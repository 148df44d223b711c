"""A faster back end serves only after it has agreed with eager, and a failure costs it its place, once."""

import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from helpers import SMALL, frames, save_tiny_segformer, tiny_model, tiny_segmenter
from torch import nn

from tta_ros import Segmenter
from tta_ros.errors import SettingError
from tta_ros.inference import openvino, predictor
from tta_ros.inference.stage import MAX_SHAPES, Backend, Stage, future_of

X = torch.arange(1.0, 101)


def double(x):
    return 2 * x


def fail(*_):
    raise RuntimeError("no such kernel")


@pytest.mark.parametrize(
    "compile",
    [
        fail,
        lambda _: fail,
        lambda _: torch.neg,
        lambda examples: lambda _: double(*examples),
        lambda _: lambda x: x[:3],
        lambda _: lambda x: double(x).index_fill(0, torch.tensor(0), torch.nan),
    ],
    ids=["does not build", "does not run", "is wrong", "built its input in", "has another shape", "has one NaN"],
)
def test_a_faulty_back_end_never_serves_and_is_named_once(compile, caplog):
    stage = Stage("test", double, [Backend("sound", lambda _: double), Backend("faulty", compile)])
    for x in [X] * 3 + [X[:50]] * 5:
        assert stage(x).equal(2 * x)
    assert stage.backend == "sound"
    assert caplog.text.count("goes on without faulty") == 1


def test_a_blank_frame_proves_nothing_and_a_later_failure_falls_back():
    outcomes = [double, double, fail]
    stage = Stage("test", double, [Backend("fast", lambda _: lambda x: outcomes.pop(0)(x))])
    stage.warm_up(0 * X)
    assert (stage.backend, len(outcomes)) == ("eager", 3)
    assert (stage(X).equal(2 * X), stage.backend) == (True, "fast")
    assert (stage(X).equal(2 * X), stage.backend) == (True, "eager")


def test_eager_serves_while_it_builds_in_the_background():
    built = threading.Event()
    stage = Stage("test", double, [Backend("slow", lambda _: built.wait(60) and double, background=True)])
    assert (stage(X).equal(2 * X), stage.backend) == (True, "eager")
    built.set()
    stage.warm_up(X, wait=True)
    assert (stage(X).equal(2 * X), stage.backend) == (True, "slow")


def test_only_a_few_shapes_that_recur_are_built_for():
    built = []
    stage = Stage("test", double, [Backend("fast", lambda examples: built.append(len(examples[0])) or double)])
    for length in [*range(1, 30), *np.repeat(range(50, 60), 3)]:
        stage(X[:length])
    assert built == [1, 50, 51, 52][:MAX_SHAPES]


def test_checking_leaves_the_state_as_one_call_would():
    count = torch.zeros(())

    def counting(x):
        return x + count.add_(1)

    assert Stage("test", counting, [Backend("fast", lambda _: counting)], [count])(X).equal(X + 1)


@pytest.mark.parametrize("family", ["deeplab", "segformer"])
def test_openvino_follows_the_domains_parameters_without_building_again(family, street_profile, tmp_path, monkeypatch):
    pytest.importorskip("openvino")
    model = {"profile": street_profile} if family == "deeplab" else {"model": save_tiny_segformer(tmp_path)}
    fast, plain = (
        Segmenter(**model, device="cpu", precision="float32", input_size=SMALL, backend=name)
        for name in ("openvino", "torch")
    )
    fast.warm_up(SMALL)
    monkeypatch.setattr("openvino.convert_model", fail)
    for rgb in frames("fog", 6):
        ours, theirs = fast(rgb), plain(rgb)
        assert np.mean(ours.mask == theirs.mask) > 0.995
        assert ours.distance == pytest.approx(theirs.distance, rel=0.01, abs=1e-5)
    assert fast.backends["style"] == fast.backends["network"] == "openvino"
    assert family == "segformer" or ours.strength > 0


def test_openvino_serves_the_layers_of_enet_and_dabnet():
    pytest.importorskip("openvino")

    class Unpooling(nn.Module):
        def forward(self, x):
            return nn.functional.max_unpool2d(*nn.functional.max_pool2d(x, 2, return_indices=True), 2)

    model = tiny_model().insert(3, nn.PReLU(8)).insert(2, Unpooling())
    fast, plain = (
        Segmenter(model, "frozen", "cpu", precision="float32", backend=name) for name in ("openvino", "torch")
    )
    (rgb,) = frames("fog", 1)
    assert np.mean(fast(rgb).mask == plain(rgb).mask) > 0.995
    assert fast.backends["network"] == "openvino"


def test_masks_go_on_while_another_thread_traces_for_openvino():
    pytest.importorskip("openvino")
    (rgb,), tracing, go_on = frames("fog", 1), threading.Event(), threading.Event()
    serving, converted = (tiny_segmenter("frozen", backend="torch") for _ in range(2))
    expected, image = serving(rgb).mask, serving.adapter.predictor.upload(rgb)

    def paused(network, image):
        tracing.set()
        go_on.wait()
        return network(image)

    built = future_of(lambda: openvino.compile_for(converted.network, paused, [0 * image]), background=True)
    try:
        assert tracing.wait(60)
        assert np.array_equal(serving(rgb).mask, expected)
    finally:
        go_on.set()
    torch.testing.assert_close(built.result()(image), serving.network(image), atol=1e-3, rtol=1e-3)


def test_auto_takes_openvino_where_it_is_faster_and_installed(monkeypatch):
    pytest.importorskip("openvino")
    monkeypatch.setattr(predictor, "OPENVINO_IS_FASTER", True)
    for installed, expected in ((True, "openvino"), (False, "eager")):
        monkeypatch.setattr(predictor, "find_spec", lambda _, installed=installed: installed or None)
        (segmenter := tiny_segmenter("norm"))(frames("clear", 1)[0])
        assert segmenter.backends["network"] == expected
    with pytest.raises(SettingError, match="pip install openvino"):
        tiny_segmenter(backend="openvino")


def test_openvino_sends_no_telemetry(tmp_path):
    pytest.importorskip("openvino")
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('the telemetry package was imported')")
    ours, plain = (
        subprocess.run([sys.executable, "-c", f"import sys; sys.path.insert(0, {str(tmp_path)!r}); {code}"])
        for code in ("from tta_ros.inference.openvino import _library; _library()", "import openvino")
    )
    assert (ours.returncode, plain.returncode) == (0, 1)


def test_bfloat16_gives_the_masks_of_float32():
    fast, plain = (Segmenter(method="frozen", precision=precision) for precision in ("bfloat16", "float32"))
    rgb = frames("clear", 1, size=(320, 176))[0]
    assert np.mean(fast(rgb).mask == plain(rgb).mask) > 0.99
