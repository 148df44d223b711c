"""The judge and the learner, with the starter model on the simulated drive. The teacher here knows the labels."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from helpers import SMALL, Oracle, score, street, taught

from tta_ros import Segmenter
from tta_ros.adaptation.auto import constants, judge
from tta_ros.adaptation.auto.learner import is_settled
from tta_ros.calibration import calibrate
from tta_ros.models.loading import STARTER

FOG, CLEAR, SNOW = street("fog", 16), street("clear", 8), street("snow", 8)
UNSEEN_FOG = street("fog", 6, 500)
small = partial(Segmenter, input_size=SMALL, device="cpu", precision="float32")  # as `taught` is, on any processor


@pytest.fixture(scope="module")
def frozen():
    return small(method="frozen")


@pytest.fixture(scope="module")
def other_profile(frozen, tmp_path_factory):
    """Of a dim and grainy camera."""
    path = tmp_path_factory.mktemp("other") / "profile"
    calibrate(frozen.network, (shot.rgb for shot in street("night", 4))).save(path, frozen.network)
    return path


@pytest.fixture
def bare(tmp_path):
    """The starter without its profile."""
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(STARTER / name)
    return tmp_path


def test_the_teacher_judges_statistics_in_and_the_network_alone_gains(street_profile, frozen, monkeypatch):
    monkeypatch.setattr(constants, "LEARNING_RATE", 0.0)
    auto = taught(Oracle(FOG + UNSEEN_FOG), profile=street_profile, fuse=False)
    score(auto, FOG[:4])
    assert auto.adapter.store.states[0].strength > 0
    assert score(auto.predict, UNSEEN_FOG) > score(frozen, UNSEEN_FOG) + 5


def test_it_judges_a_harmful_profile_out(other_profile, frozen, monkeypatch):
    monkeypatch.setattr(constants, "LEARNING_RATE", 0.0)
    auto = taught(Oracle(CLEAR), profile=other_profile, fuse=False)
    results = [auto(shot.rgb) for shot in CLEAR]
    assert all(np.array_equal(each.mask, frozen(shot.rgb).mask) for each, shot in zip(results, CLEAR, strict=True))
    assert (results[-1].strength, results[-1].strength_reason) == (0, "the frozen network agrees best with the teacher")


def test_it_teaches_with_no_statistics_to_help_and_writes_no_picture(bare, frozen):
    auto = taught(Oracle(FOG + UNSEEN_FOG), bare, fuse=False)
    score(auto, FOG)
    state = auto.adapter.store.states[0]
    assert (state.strength, state.uses_learned) == (0, True)
    assert score(auto.predict, UNSEEN_FOG) > score(frozen, UNSEEN_FOG) + 5
    assert max(array.size for array in auto.snapshot().arrays.values()) == auto.network.source.numel()


def test_steps_on_strips_cover_the_frame_and_teach_too(bare, frozen, monkeypatch):
    monkeypatch.setattr(constants, "STRIP", (0.6, 64))
    auto = taught(Oracle(FOG + UNSEEN_FOG), bare, fuse=False)
    score(auto, FOG)
    assert score(auto.predict, UNSEEN_FOG) > score(frozen, UNSEEN_FOG) + 5
    assert {example.image.shape[2:] for example in auto.adapter._learner._replay} == {(96, 96)}
    strips = [auto.adapter._learner._strip(SMALL) for _ in range(200)]
    assert (min(pixels.start for pixels, _ in strips), max(pixels.stop for pixels, _ in strips)) == (0, SMALL[0])
    assert all((4 * cells.start, 4 * cells.stop) == (pixels.start, pixels.stop) for pixels, cells in strips)


def test_what_is_learned_is_published_only_if_it_is_better(bare, frozen, monkeypatch):
    monkeypatch.setattr(constants, "LEARNING_RATE", -0.05)
    auto = taught(Oracle(CLEAR), bare, fuse=False)
    assert all(np.array_equal(auto(shot.rgb).mask, frozen(shot.rgb).mask) for shot in CLEAR[:5])
    assert auto.adapter.store.states[0].learned.abs().max() > 0.1


def test_learning_rests_when_it_gains_no_more_and_goes_on_when_the_domain_changes(bare, monkeypatch):
    for name, value in {"LEARNING_RATE": 0.0, "TRIAL_PERIOD": 1, "MEMORY": 3, "LONG_MEMORY": 3}.items():
        monkeypatch.setattr(constants, name, value)
    auto = taught(teacher := Oracle(CLEAR), bare, fixed_domains=1)
    score(auto, CLEAR[:2] * 3)
    steps = auto.adapter.store.states[0].optimiser["steps"]
    score(auto, CLEAR[:2] * 2)
    assert is_settled(auto.adapter.store.states[0])
    assert auto.adapter.store.states[0].optimiser["steps"] == steps
    teacher.labels = {key: np.roll(label, 30, axis=0) for key, label in teacher.labels.items()}
    score(auto, CLEAR[:2] * 3)
    assert auto.adapter.store.states[0].optimiser["steps"] > steps


def test_the_vote_counts_where_the_teacher_is_better_and_not_where_it_is_worse(bare, frozen, monkeypatch):
    monkeypatch.setattr(constants, "LEARNING_RATE", 0.0)
    good, bad = taught(Oracle(FOG), bare), taught(Oracle(CLEAR, errors=0.7), bare)
    assert score(good, FOG[:6]) > score(frozen, FOG[:6]) + 20
    assert score(bad, CLEAR[:6]) == score(frozen, CLEAR[:6])
    assert bad.adapter.report(0).vote == 0


def test_a_class_that_the_teacher_lacks_is_neither_voted_nor_trained_away(bare, frozen):
    vegetation = 8
    auto = taught(Oracle(CLEAR, unknown=[vegetation]), bare)
    score(auto, CLEAR * 2)
    seen, kept = (np.array([each.predict(shot.rgb).mask == vegetation for shot in CLEAR]) for each in (frozen, auto))
    assert auto.adapter.report(0).vote > 0.3
    assert seen.mean() > 0.02
    assert kept[seen].mean() > 0.9


def test_expected_error_follows_the_true_error_and_needs_a_teacher(bare, frozen):
    auto = taught(Oracle(FOG + CLEAR), bare, fuse=False)
    results = {shot.condition: auto.predict(shot.rgb) for shot in (CLEAR[0], FOG[0])}
    assert results["fog"].expected_error > results["clear"].expected_error + 0.1
    wrong = results["fog"].mask != FOG[0].label
    assert results["fog"].confidence[wrong].mean() < 0.7 * results["fog"].confidence[~wrong].mean()
    assert np.isnan(frozen(FOG[0].rgb).expected_error)


def test_without_a_teacher_it_says_so_once_gains_in_bad_weather_and_does_no_harm(street_profile, frozen, caplog):
    auto = small(profile=street_profile)
    gains = [score(auto, shots) - score(frozen, shots) for shots in (FOG, UNSEEN_FOG, CLEAR)]
    assert gains[0] > 3
    assert gains[1] > 3
    assert min(gains) > -0.5
    assert caplog.text.count("without a teacher") == 1
    assert auto.adapter.teacher_status.startswith("none: ")


def test_without_a_teacher_only_shallow_layers_learn_and_never_over_what_one_taught(street_profile):
    auto = small(profile=street_profile, teacher="off")
    score(auto, FOG[:4])
    state, norms = auto.adapter.store.states[0], auto.network.norms
    assert state.learned[:, norms[0].span].any()
    assert not state.learned[:, norms[len(norms) // 2].span.start :].any()
    state.params = replace(state.params, vote_share=0.5)
    score(auto, FOG[4:6])
    assert auto.adapter.store.states[0].keyframes > state.keyframes
    assert auto.adapter.store.states[0].learned.equal(state.learned)


def test_nor_is_that_judge_fooled_by_another_cameras_profile(other_profile, frozen):
    assert score(small(profile=other_profile, teacher="off"), CLEAR) > score(frozen, CLEAR) - 0.5


def test_without_a_profile_the_domain_that_is_read_best_stands_in(bare, frozen, monkeypatch):
    monkeypatch.setattr(constants, "LEARNING_RATE", 0.0)
    auto = taught(Oracle(FOG + CLEAR), bare, fuse=False)
    gains = [score(auto, shots) - score(frozen, shots) for shots in (FOG[:5], CLEAR[:6], FOG[5:13])]
    assert gains[0] == 0
    assert gains[2] > 3
    assert auto.adapter.store.states[0].source == "domain 1"


@pytest.fixture(scope="module")
def foggy(street_profile, tmp_path_factory):
    auto = small(profile=street_profile, teacher="off")
    score(auto, FOG[:6])
    auto.save(path := tmp_path_factory.mktemp("foggy") / "state")
    return auto, path


def test_a_frame_that_fits_no_domain_is_left_to_the_frozen_network(foggy, frozen):
    assert np.array_equal(foggy[0].predict(SNOW[0].rgb).mask, frozen(SNOW[0].rgb).mask)


def test_after_a_restart_the_first_frame_is_as_good_as_the_last(foggy, street_profile, frozen):
    (restarted := small(profile=street_profile)).load(foggy[1])
    assert score(restarted.predict, FOG[2:6]) == score(foggy[0].predict, FOG[2:6]) > score(frozen, FOG[2:6]) + 3


def test_what_was_learned_against_another_profile_must_earn_its_strength_again(foggy, frozen):
    (restarted := small()).load(foggy[1])
    assert restarted.domains == foggy[0].domains
    assert score(restarted.predict, FOG[5:6]) == score(frozen, FOG[5:6])


def test_a_run_repeats_from_its_seed(bare):
    def learned(seed):
        score(auto := taught(Oracle(FOG), bare, seed=seed), FOG[:5])
        return auto.adapter.store.states[0].learned

    assert (first := learned(1)).equal(learned(1))
    assert not first.equal(learned(2))


def test_agreement_is_averaged_over_classes_and_leaves_ignored_pixels_out():
    reference, visible = torch.tensor([0] * 90 + [1] * 10 + [2] * 20), torch.tensor([1.0] * 100 + [0.0] * 20)
    all_road = judge.overlap(torch.zeros_like(reference), reference, visible, 3)
    assert float(judge.agreement(all_road[None])) == pytest.approx(0.45, abs=0.01)
