"""The real capture code, on graphs that record and replay on the CPU."""

import gc
import itertools
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import Oracle, frames, save_tiny_segformer, street, taught, tiny_model, tiny_segmenter
from inference.stand_in import Tape

from tta_ros import Segmenter
from tta_ros.adaptation.auto.state import VIEWS
from tta_ros.config import METHODS
from tta_ros.inference import graphs
from tta_ros.inference.stage import EAGER, GRAPHS, Backend, Stage
from tta_ros.segmenter import Input

SIZES = ((64, 48), (48, 32))


def backends(segmenter):
    return segmenter.backends | {"mask": segmenter.adapter.make_mask.backend}


def pair(method, **settings):
    return [tiny_segmenter(method, graphs=on, teacher="off", **settings) for on in (True, False)]


def assert_same(both, pictures):
    for rgb in pictures:
        ours, theirs = (segmenter(rgb) for segmenter in both)
        assert np.array_equal(ours.mask, theirs.mask)
        assert np.array_equal(ours.confidence, theirs.confidence)
        assert ours.distance == theirs.distance
    assert_learned_the_same(both)


def assert_learned_the_same(both):
    ours, theirs = (segmenter.snapshot().arrays for segmenter in both)
    np.testing.assert_equal(ours, theirs)
    assert [(each.steps, each.learner_fault) for each in both] == [(both[1].steps, "")] * 2


def poison(segmenter):
    if segmenter.settings.method != "auto":
        segmenter.adapter.bank.working.fill_(torch.nan)
        return
    for state in segmenter.adapter.store.states.values():
        state.params, state.strength = type(state.params)(state.params.norm_set * torch.nan, state.params.mixing), 1.0


@pytest.mark.parametrize("method", METHODS)
def test_replays_give_what_eager_gives_across_sizes_rollback_reset_and_load(gpu, method, tiny_profile, tmp_path):
    both = pair(method, profile=tiny_profile, pseudo_labels="calibrate,ensemble,balance")
    fog, night = frames("fog", 4, size=SIZES[0]), frames("night", 4, size=SIZES[1])
    assert_same(both, fog + night)
    both[0].save(tmp_path / "state")
    captures, replays = gpu.captures, gpu.replays
    if learns := both[0].adapter.learns:
        for segmenter in both:
            poison(segmenter)
    assert_same(both, night[:1])
    assert (both[0].guard.rollbacks > 0, both[0].steps > 0) == (learns, learns)
    for change in (Segmenter.reset, lambda segmenter: segmenter.load(tmp_path / "state")):
        for segmenter in both:
            change(segmenter)
        assert_same(both, [night[1], fog[0]])
    assert (set(backends(both[0]).values()), set(backends(both[1]).values())) == ({GRAPHS}, {EAGER})
    assert gpu.captures == captures
    assert gpu.replays >= replays + 3 * 5
    for segmenter in both:
        segmenter.adapt = False
    assert_same(both, fog[:2])
    assert both[0].backends["network"] == GRAPHS


@pytest.mark.parametrize("method", ["auto", "tent"])
def test_a_transformer_replays_too(gpu, method, tmp_path):
    model = save_tiny_segformer(tmp_path)
    both = [Segmenter(model, method, "cpu", (64, 64), precision="float32", graphs=on) for on in (True, False)]
    assert_same(both, frames("fog", 2))
    assert set(backends(both[0]).values()) == {GRAPHS}


@pytest.mark.parametrize("interval", [0, 0.1], ids=["stills", "video"])
def test_each_frames_own_vote_reaches_the_replayed_mask(gpu, interval):
    shots = street("fog", 8, stride=0.45)
    both = [taught(Oracle(shots), tiny_model(19), graphs=on) for on in (True, False)]
    for index, shot in enumerate(shots, 1):
        ours, theirs = (segmenter.predict(shot.rgb, stamp=index * interval) for segmenter in both)
        assert np.array_equal(ours.mask, theirs.mask)
        assert ours.expected_error == theirs.expected_error
        np.testing.assert_equal(*(segmenter.components() for segmenter in both))
        for segmenter in both:
            segmenter.learn()
    assert set(backends(both[0]).values()) == {GRAPHS}
    assert_learned_the_same(both)


def test_every_pass_of_the_learner_is_replayed_and_a_reset_builds_none_again(gpu, street_profile):
    shots = street("fog", 3)
    both = [taught(Oracle(shots), profile=street_profile, graphs=on) for on in (True, False)]
    for segmenter in both:
        for shot in shots:
            segmenter(shot.rgb)
        segmenter.adapter.voter.teacher = None
        (state,) = segmenter.adapter.store.states.values()
        state.params, state.judge, state.strength = replace(state.params, vote_share=0.0), VIEWS, 1.0
        state.trials, state.best_trial, state.keyframes = 20, 20, 0  # so that the next is a step alone
        segmenter(shots[0].rgb)
    assert_learned_the_same(both)
    stages = [each for each in vars(both[0].adapter.passes).values() if isinstance(each, Stage)]
    assert [stage.backend for stage in stages] == [GRAPHS] * 5
    captures, steps = gpu.captures, both[0].steps
    both[0].reset()
    both[0].adapter.voter.teacher = Oracle(shots)
    both[0](shots[0].rgb)
    assert (gpu.captures, both[0].steps > steps) == (captures, True)


def test_the_teacher_is_replayed(gpu, dinov2):
    ours, theirs = (Segmenter(teacher=dinov2, device="cpu", graphs=on).adapter.voter.teacher for on in (True, False))
    for rgb in frames("fog", 2):
        opinion, expected = ours(rgb, (56, 28)), theirs(rgb, (56, 28))
        assert (opinion.logits.equal(expected.logits), opinion.conditions) == (True, expected.conditions)
    assert ours.stage.backend == GRAPHS


def test_every_result_of_a_stage_is_checked(gpu):
    calls = itertools.count()
    stage = Stage("pair", lambda x: (-x, x * next(calls)), [Backend(GRAPHS, captured=True)])
    stage(torch.ones(3))
    assert (stage.backend, stage.backends) == (EAGER, [])


def test_cameras_that_share_a_graph_keep_their_own_masks(gpu, tiny_profile):
    both = pair("auto", profile=tiny_profile)
    for fog, night in zip(frames("fog", 8), frames("night", 8), strict=True):
        ours, theirs = (each.predict_batch([Input(fog, "front"), Input(night, "rear")]) for each in both)
        np.testing.assert_equal([result.mask for result in ours], [result.mask for result in theirs])
        for segmenter in both:
            segmenter.learn()
    assert ours[0].domain != ours[1].domain
    assert both[0].backends["network"] == GRAPHS


def test_it_captures_while_the_learners_thread_lives_but_never_on_that_thread(gpu):
    segmenter = tiny_segmenter(teacher="off", background=True)
    segmenter(frames("fog", 1)[0])
    segmenter.wait()
    segmenter.close()
    assert set(backends(segmenter).values()) == {GRAPHS}
    assert (gpu.captures, segmenter.steps) == (3, 1)


@pytest.mark.parametrize(("method", "captured"), [("auto", True), ("tent", True), ("tent", False)])
def test_warming_up_between_predict_and_learn_changes_nothing(gpu, method, captured, tiny_profile):
    both = [tiny_segmenter(method, graphs=captured, teacher="off", profile=tiny_profile) for _ in range(2)]
    for rgb in frames("fog", 3, size=SIZES[0]):
        both[0].predict(rgb)
        both[0].warm_up(SIZES[0])
        both[0].learn()
        both[1](rgb)
    assert both[0].steps > 0
    assert_learned_the_same(both)


def test_warming_up_captures_the_cameras_size_or_nothing(gpu):
    segmenter = tiny_segmenter(teacher="off")
    segmenter.warm_up()
    assert gpu.captures == 0
    segmenter.warm_up(SIZES[0])
    captures = gpu.captures
    segmenter.predict(frames("fog", 1, size=SIZES[0])[0])
    assert (gpu.captures, set(backends(segmenter).values())) == (captures, {GRAPHS})


def test_a_replay_keeps_alive_what_it_points_to_and_no_longer(gpu):
    layer, x = torch.nn.Linear(3, 3).requires_grad_(False), torch.rand(2, 3)
    expected, weight = layer(x), weakref.ref(layer.weight)
    replay = graphs.capture_function(layer, [0 * x])
    del layer
    assert replay(x).equal(expected)
    del replay
    assert weight() is None


def test_dropping_one_graph_spares_the_others_of_its_stream(gpu):
    x = torch.ones(3)
    replays = [graphs.capture_function(torch.neg, [x]) for _ in range(4)]
    del replays[0]
    assert all(replay(x).equal(-x) for replay in replays)


def test_an_old_graph_is_not_collected_during_a_capture(gpu):
    x = torch.ones(3)
    old = [graphs.capture_function(torch.neg, [x])]

    def makes_garbage(x):
        if gpu.capturing:
            cycle = [old.pop()]
            cycle.append(cycle)
            del cycle
            if gc.isenabled():  # any allocation could set it off
                gc.collect()
        return 2 * x

    assert graphs.capture_function(makes_garbage, [x])(x).equal(2 * x)
    assert gc.isenabled()


@pytest.mark.parametrize("event", ["capture_end", "launch", "result"])
@pytest.mark.parametrize("method", ["auto", "tent"])
def test_each_stage_falls_back_once_and_says_so(gpu, method, event, tiny_profile, caplog):
    gpu.fails = event.__eq__
    both = pair(method, profile=tiny_profile)
    assert_same(both, frames("fog", 2, size=SIZES[0]))
    captures = gpu.captures
    assert_same(both, frames("fog", 4, size=SIZES[1]))
    assert (set(backends(both[0]).values()), gpu.captures, gpu.current) == ({EAGER}, captures, gpu.default)
    stages = [record.args[0] for record in caplog.records if "goes on without cuda graphs" in record.getMessage()]
    ours = ["style", "network", "mask", "frozen statistics", "adapted statistics", "trial"]
    assert stages == (ours if method == "auto" else ["style", "learning", "mask"])


OWN_METHOD = """
from tta_ros.methods import tent

class Own(tent.Tent):
    calls = 0

    def learn(self, image, logits):
        self.calls += 1
        {}
"""


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("logits.sum().item(); super().learn(image, logits)", "item needs the host"),
        ("self.rate = 1e-4 * self.calls; super().learn(image, logits)", "agrees with eager on only"),
    ],
    ids=["reads on the host", "depends on a Python value"],
)
def test_a_step_that_cannot_be_replayed_costs_only_learning_its_graphs(gpu, step, cause, tmp_path, caplog):
    (path := tmp_path / "own.py").write_text(OWN_METHOD.format(step))
    segmenter = tiny_segmenter(str(path))
    for rgb in frames("fog", 3):
        segmenter(rgb)
    assert (segmenter.steps, segmenter.learner_fault) == (3, "")
    segmenter.adapt = False
    segmenter(rgb)
    assert backends(segmenter) == {"style": GRAPHS, "network": GRAPHS, "mask": GRAPHS, "learning": EAGER}
    assert (caplog.text.count("goes on without"), caplog.text.count(cause)) == (1, 1)


def test_a_replayed_step_need_not_repeat_eagers_better_than_eager_does(gpu, tmp_path):
    torch.manual_seed(0)
    noise = "self.state['momentum'].add_(self.network.source.clone().uniform_() < 0.2)"
    (path := tmp_path / "own.py").write_text(OWN_METHOD.format(noise))
    segmenter = Segmenter("starter", str(path), "cpu", (64, 48), precision="float32")
    segmenter(frames("fog", 1)[0])
    assert (segmenter.steps, segmenter.backends["learning"]) == (1, GRAPHS)


def test_a_failed_capture_spares_the_graphs_that_serve(gpu):
    x = torch.ones(3)
    sound = graphs.capture_function(torch.neg, [x])
    with pytest.raises(RuntimeError, match="needs the host"):
        graphs.capture_function(lambda x: x * x.sum().item(), [x])
    assert sound(x).equal(-x)


@pytest.mark.parametrize("launches", [1, 3], ids=["predict", "learn"])
def test_learning_goes_on_eagerly_when_a_replay_fails_later(gpu, launches, caplog):
    segmenter, fog = tiny_segmenter("tent"), frames("fog", 4)
    segmenter(fog[0])
    assert segmenter.backends["learning"] == GRAPHS
    failing = gpu.replays + launches
    gpu.fails = lambda event: event == "launch" and gpu.replays == failing and not caplog.text.count("goes on")
    for rgb in fog[1:]:
        segmenter(rgb)
    assert (segmenter.backends["learning"], segmenter.learner_fault, segmenter.guard.rollbacks) == (EAGER, "", 0)
    assert (segmenter.steps, caplog.text.count("goes on without")) == (4 if launches == 1 else 3, 1)


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x.sum().item(),
        lambda x: x.tolist(),
        lambda x: x.cpu().numpy(),
        np.asarray,
        lambda x: 1 if x.any() else 0,
        lambda x: x[x > 0],
        lambda x: x * torch.tensor([2.0]),
    ],
)
def test_the_tape_catches_what_a_graph_cannot_hold(step):
    x = torch.ones(3)
    with pytest.raises(RuntimeError, match="needs the host"), Tape().recording():
        step(x)
