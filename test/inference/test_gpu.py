"""What only a real GPU can show. `make gpu-check` runs these; its rehearsal runs them on the stand-in."""

import os
import threading

import numpy as np
import pytest
import torch
from helpers import SMALL, Oracle, frames, save_tiny_segformer, street, taught

from tta_ros import Segmenter
from tta_ros.config import METHODS
from tta_ros.inference import graphs
from tta_ros.inference.stage import GRAPHS
from tta_ros.segmenter import Input

REHEARSAL = bool(os.environ.get("GPU_CHECK_REHEARSAL"))
DEVICE = "cpu" if REHEARSAL else "cuda"
COUNT = 2 if REHEARSAL else 8  # frames of a condition
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not (REHEARSAL or torch.cuda.is_available()), reason="needs a GPU")]


@pytest.fixture(autouse=True)
def stand_in(request):
    if REHEARSAL:
        request.getfixturevalue("gpu")


@pytest.fixture
def assert_sound(record_property, caplog):
    def check(segmenter):
        record_property("backends", backends := segmenter.backends | {"mask": segmenter.adapter.make_mask.backend})
        assert set(backends.values()) == {GRAPHS}
        assert "goes on without" not in caplog.text
        assert (segmenter.learner_fault, segmenter.guard.rollbacks) == ("", 0)

    return check


def make(model="starter", method="auto", device=DEVICE, **settings):
    return Segmenter(model, method, device, **{"input_size": SMALL, "teacher": "off", **settings})


def agreement(ours, theirs, pictures):
    return np.mean([ours(rgb).mask == theirs(rgb).mask for rgb in pictures])


@pytest.mark.parametrize("precision", ["float32", "float16", "auto"])
def test_each_precision_gives_the_masks_of_the_cpu(precision, assert_sound):
    ours = make(method="frozen", precision=precision)
    theirs = make(method="frozen", device="cpu", precision="float32", graphs=False)
    assert agreement(ours, theirs, frames("clear", COUNT, size=(640, 360))) > 0.98
    assert_sound(ours)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", ["deeplab", "segformer"])
def test_graphs_give_the_masks_of_eager_steps(family, method, street_profile, tmp_path, assert_sound):
    if REHEARSAL and (family, method) == ("deeplab", "cotta"):
        pytest.skip("too slow on a CPU")
    model = {"profile": street_profile} if family == "deeplab" else {"model": save_tiny_segformer(tmp_path)}
    ours, theirs = (make(**model, method=method, graphs=on) for on in (True, False))
    assert agreement(ours, theirs, frames("fog", COUNT) + frames("night", COUNT)) > 0.97
    assert bool(ours.steps) == ours.adapter.learns
    assert_sound(ours)


def test_the_vote_and_what_is_learned_from_it_match_the_cpus(street_profile, tmp_path, assert_sound):
    shots = street("fog", 8)
    ours = taught(teacher := Oracle(shots), device=DEVICE, profile=street_profile)
    theirs = taught(Oracle(shots), profile=street_profile, graphs=False)

    class OnDevice:
        road_users, roles = teacher.road_users, teacher.roles.to(DEVICE)

        def __call__(self, rgb, size):
            return (opinion := teacher(rgb, size))._replace(logits=opinion.logits.to(DEVICE))

    ours.adapter.voter.teacher = OnDevice()
    assert agreement(ours, theirs, [shot.rgb for shot in shots]) > 0.97
    assert_sound(ours)
    ours.save(tmp_path / "state")
    theirs.load(tmp_path / "state")
    assert np.mean(ours.predict(shots[0].rgb).mask == theirs.predict(shots[0].rgb).mask) > 0.99


def test_the_real_teacher_and_the_learner_work_beside_the_camera(dinov2, assert_sound):
    segmenter = make(teacher=dinov2, background=True)
    segmenter.wait()
    for index, shot in enumerate(street("night", 4 * COUNT, stride=0.45), 1):
        result = segmenter(shot.rgb, stamp=index / 10)
        if index % 4 == 0:
            segmenter.wait()
    segmenter.close()
    assert (segmenter.adapter.teacher_status, segmenter.steps > 0, 0 < result.expected_error < 1) == ("on", True, True)
    assert_sound(segmenter)


def test_the_real_teacher_and_the_learner_are_replayed_in_line(dinov2, street_profile, assert_sound):
    ours, theirs = (make(teacher=dinov2, profile=street_profile, graphs=on) for on in (True, False))
    assert agreement(ours, theirs, frames("night", max(COUNT, 4))) > 0.97
    passes = ours.adapter.passes
    stages = (ours.adapter.voter.teacher.stage, passes.logits, passes.frozen, passes.adapted, passes.teaching)
    assert [stage.backend for stage in stages] == [GRAPHS] * 5
    assert_sound(ours)


def test_a_batch_gives_each_camera_its_own_mask(assert_sound):
    ours, theirs = make(method="frozen"), make(method="frozen", graphs=False)
    for pictures in zip(frames("clear", 4), frames("fog", 4), strict=True):
        results = ours.predict_batch([Input(rgb, str(index)) for index, rgb in enumerate(pictures)])
        assert all(np.mean(each.mask == theirs(rgb).mask) > 0.98 for each, rgb in zip(results, pictures, strict=True))
    assert_sound(ours)


def test_it_captures_while_another_thread_uses_the_device(assert_sound):
    busy, done = make(graphs=False), threading.Event()

    def work():
        while not done.is_set():
            busy(frames("fog", 1)[0])

    (thread := threading.Thread(target=work)).start()
    try:
        ours, theirs = make(method="frozen"), make(method="frozen", graphs=False)
        assert agreement(ours, theirs, frames("clear", COUNT)) > 0.99
    finally:
        done.set()
        thread.join()
    assert busy.steps and not busy.learner_fault
    assert_sound(ours)


@pytest.mark.skipif(REHEARSAL, reason="the CPU's memory is not counted")
def test_memory_stays_flat(street_profile):
    segmenter, reserved = make(profile=street_profile), []
    for _ in range(6):
        for rgb in frames("fog") + frames("night"):
            segmenter(rgb)
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] <= reserved[2] + 20e6


def test_a_failed_capture_spares_the_graphs_that_serve(assert_sound):
    """Last, since it could leave the device in a state that would fail the others."""
    segmenter, (rgb,) = make(method="frozen"), frames("clear", 1)
    before = segmenter(rgb).mask
    with pytest.raises(RuntimeError):
        graphs.capture_function(lambda x: x * x.sum().item(), [torch.ones(3, device=DEVICE)])
    assert np.mean(segmenter(rgb).mask == before) > 0.999
    assert torch.rand(3, device=DEVICE).isfinite().all()
    assert_sound(segmenter)
