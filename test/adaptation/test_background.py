"""Learning beside the camera's thread."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import torch
from helpers import Oracle, frames, street, taught, tiny_model, tiny_segmenter

from tta_ros.adaptation.auto import voting
from tta_ros.adaptation.auto.learner import Learner
from tta_ros.segmenter import Input

VIDEO = street("clear", 12, stride=1.0)


@pytest.fixture
def segmenter():
    with closing(taught(Oracle(VIDEO), tiny_model(19), background=True)) as segmenter:
        yield segmenter


@pytest.fixture
def stalled_learner(monkeypatch):
    began, go_on, learn = threading.Event(), threading.Event(), Learner.learn

    def stall(*arguments):
        began.set()
        assert go_on.wait(60)
        return learn(*arguments)

    monkeypatch.setattr(Learner, "learn", stall)
    yield began, go_on
    go_on.set()


def test_threads_share_a_network_without_seeing_each_others_norm_sets():
    network = tiny_segmenter("frozen").network
    image, norm_sets = torch.randn(1, 3, 64, 64), [network.source, 2 * network.source + 1]
    expected = [network(image, norm_set) for norm_set in norm_sets]
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda i: network(image, norm_sets[i % 2]).equal(expected[i % 2]), range(400)))


def test_masks_votes_and_saves_go_on_while_a_step_stalls(segmenter, stalled_learner):
    began, go_on = stalled_learner
    segmenter(VIDEO[0].rgb, stamp=1)
    assert began.wait(60)
    results = [segmenter(shot.rgb, stamp=1 + index / 10) for index, shot in enumerate(VIDEO[1:], 1)]
    assert not np.isnan([result.expected_error for result in results]).any()
    assert (segmenter.steps, segmenter.snapshot().facts["states"]) == (0, {})
    go_on.set()
    segmenter.wait()
    assert segmenter.steps > 0
    assert segmenter.snapshot().facts["states"]["0"]["keyframes"] > 0


def test_a_step_that_outlasts_a_reset_leaves_nothing(segmenter, stalled_learner):
    began, go_on = stalled_learner
    segmenter(VIDEO[0].rgb, stamp=1)
    assert began.wait(60)
    segmenter.reset()
    go_on.set()
    segmenter.wait()
    assert segmenter.adapter.store.states == {}


def test_published_parameters_never_change(segmenter):
    published = []
    for index, shot in enumerate(VIDEO):
        segmenter(shot.rgb, stamp=1 + index)
        segmenter.wait()
        state = segmenter.adapter.store.states[0]
        published.append((state, {name: array.copy() for name, array in state.describe_arrays().items()}))
    assert not np.array_equal(published[0][1]["learned"], published[-1][1]["learned"])
    for state, arrays in published:
        assert all(np.array_equal(array, arrays[name]) for name, array in state.describe_arrays().items())


def test_masks_are_served_while_the_teacher_loads(monkeypatch):
    loaded = threading.Event()
    monkeypatch.setattr(voting, "load_teacher", lambda *_: loaded.wait(60) and Oracle(VIDEO))
    with closing(tiny_segmenter(background=True)) as segmenter:
        try:
            assert segmenter(VIDEO[0].rgb).mask.shape == VIDEO[0].label.shape
            assert (segmenter.adapter.teacher_status, segmenter.steps) == ("loading", 0)
        finally:
            loaded.set()
        segmenter.wait()
        assert segmenter.adapter.teacher_status == "on"


def test_a_learner_that_fails_stops_and_masks_go_on(segmenter, monkeypatch):
    monkeypatch.setattr(Learner, "learn", lambda *_: torch.empty(2**60))
    for index, shot in enumerate(VIDEO[:3]):
        segmenter(shot.rgb, stamp=1 + index)
        segmenter.wait()
    assert "alloc" in segmenter.learner_fault


def test_frames_that_wait_together_are_one_batch_with_the_same_masks():
    batched, single, sizes = tiny_segmenter(), tiny_segmenter(), []
    batched.adapter.predictor.batches = True
    batched.network.body.register_forward_hook(lambda _, inputs, output: sizes.append(len(output)))
    pictures = [*frames("clear", 2), *frames("clear", 1, size=(96, 64))]
    results = batched.predict_batch([Input(rgb, camera) for rgb, camera in zip(pictures, "abc", strict=True)])
    assert sizes == [2, 1]
    for result, rgb, camera in zip(results, pictures, "abc", strict=True):
        assert np.mean(result.mask == single.predict(rgb, camera).mask) > 0.999
