"""When the teacher looks, and what becomes of its vote on video."""

from dataclasses import replace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import torch
from helpers import Oracle, score, street, taught, tiny_model

from tta_ros.inference.masks import fuse
from tta_ros.segmenter import Input
from tta_ros.teacher import flow

VIDEO = street("fog", 31, stride=0.1)
ROAD, PERSON = 0, 11


def looks(stamps, shots=VIDEO, skipped=0, **settings):
    segmenter = taught(teacher := Oracle(shots), tiny_model(19), **settings)
    segmenter.adapt = False
    for stamp, shot in zip(stamps, shots, strict=False):
        segmenter.predict_batch([Input(shot.rgb, stamp=stamp, skipped=skipped)])
        segmenter.learn()
    return teacher.looks


def test_it_looks_at_video_at_its_rate_and_at_every_still():
    video = [1 + index / 16 for index in range(31)]
    assert (looks(video), looks(video, teacher_rate=4), looks(video, teacher_rate=0)) == (4, 8, 31)
    assert looks([0] * 31) == looks([1 + index * 0.48 for index in range(31)]) == 31


def test_unrelated_pictures_are_stills_at_any_rate_but_dropped_frames_are_not():
    cuts = [shot._replace(rgb=np.roll(shot.rgb, 30 * index, axis=0)) for index, shot in enumerate(VIDEO[:10])]
    stamps = [1 + index / 20 for index in range(10)]
    assert looks(stamps, cuts) == 9
    assert looks(stamps, cuts, skipped=1) == 1


def test_a_stamp_that_jumps_back_does_not_silence_it():
    assert looks([100, 100.1, 1, 1.1, 1.2]) == 2


@pytest.mark.parametrize(
    ("trials", "share", "word", "shift", "expected"),
    [(40, 0.5, "fog", 0, 2), (20, 0.5, "fog", 0, 5), (40, 0.5, "snow", 0, 5), (40, 0.5, "fog", 5, 5),
     (20, 0, "fog", 3, 2), (5, 0, "fog", 0, 5)],
    ids=["settled", "learning", "another word", "the vote has faded", "no vote", "no vote yet"],
)  # fmt: skip
def test_it_looks_less_often_where_it_is_not_needed(trials, share, word, shift, expected):
    first = VIDEO[0]
    shots = [first._replace(rgb=np.roll(first.rgb, shift * index, 1)) for index in range(34)]
    oracle, words = Oracle(shots), ["fog"]
    segmenter = taught(teacher := Mock(roles=oracle.roles, road_users=oracle.road_users), tiny_model(19))
    teacher.side_effect = lambda *seen: oracle(*seen)._replace(conditions={"fog": -0.2, words[0]: -0.1})
    for _ in range(4):
        segmenter(first.rgb)
    state, segmenter.adapt, oracle.looks, words[0] = segmenter.adapter.store.states[0], False, 0, word
    state.trials, state.best_trial, state.params = trials, 0, replace(state.params, vote_share=share)
    segmenter._cameras[""].track.keyframes.clear()  # so every view is new
    for index, shot in enumerate(shots):
        segmenter(shot.rgb, stamp=1 + index / 16)
    assert (oracle.looks, segmenter.domains) == (expected, {0: "fog"})


@pytest.mark.parametrize("share", [0, 0.5])
def test_it_rests_while_the_vehicle_stands_and_looks_as_soon_as_the_view_is_new(share):
    first, later = VIDEO[0], VIDEO[-1]
    noisy = [first._replace(rgb=first.rgb ^ np.uint8(index % 2)) for index in range(30)]
    segmenter = taught(teacher := Oracle([*noisy, later]), tiny_model(19), fixed_domains=1)
    for shot in noisy[:4]:
        segmenter(shot.rgb)
    state, teacher.looks = segmenter.adapter.store.states[0], 0
    state.params = replace(state.params, vote_share=share)
    for index, shot in enumerate(noisy):
        segmenter(shot.rgb, stamp=1 + index / 16)
    assert teacher.looks == 1
    segmenter(later.rgb, stamp=1 + 30 / 16)
    assert teacher.looks == 2


def test_the_vote_is_carried_with_the_picture():
    first = street("clear", 1)[0]
    panned = [first._replace(rgb=np.roll(first.rgb, 2 * i, 1), label=np.roll(first.label, 2 * i, 1)) for i in range(7)]
    segmenter = taught(Oracle(panned), tiny_model(19))
    segmenter.adapt = False
    for index, shot in enumerate(panned):
        segmenter.predict(shot.rgb, stamp=1 + index / 30)
        carried = segmenter.components()["teacher"]
        segmenter.learn()
    inside = np.s_[:, 20:]
    assert np.mean(carried[inside] != shot.label[inside]) < 0.5 * np.mean(first.label[inside] != shot.label[inside])


def carried_maps(before, now, road_users):
    motion = flow.Motion()
    motion.see(before)
    trail = flow.Trail(motion.picture, road_users)
    motion.see(now)
    trail.extend(motion.origins())
    return torch.tensor(np.concatenate([trail.maps(motion.picture, (80, 48)), np.full((1, 48, 80), 0.9, np.float32)]))


@pytest.mark.parametrize(
    ("visible", "claimed_before", "expected"),
    [(True, False, PERSON), (False, False, PERSON), (True, True, PERSON), (False, True, ROAD)],
    ids=["new", "new and camouflaged", "where a phantom was", "the phantom that the teacher saw through"],
)
def test_a_stale_vote_never_paints_over_somebody_who_has_come_into_view(visible, claimed_before, expected):
    before = cv2.cvtColor(street("clear", 1)[0].rgb, cv2.COLOR_RGB2GRAY)
    now, claims = before.copy(), np.zeros((48, 80), bool)
    now[64:88, 70:80] = 250 if visible else now[64:88, 70:80]
    claims[31:45, 34:41] = claimed_before
    network, teacher = torch.zeros(2, 1, 19, 48, 80)
    network[0, ROAD], network[0, PERSON, 32:44, 35:40], teacher[0, ROAD] = 1, 2, 10
    joint = fuse(network, teacher, carried_maps(before, now, claims), Oracle([]).roles)[0]
    assert (joint[0, :, 32:44, 35:40].argmax(0) == expected).all()


def test_so_it_is_through_the_segmenter():
    """The network here calls whatever is red a person, and the teacher last saw an empty road."""
    model = torch.nn.Sequential(torch.nn.BatchNorm2d(3), torch.nn.Conv2d(3, 19, 1))
    model[1].weight.data.zero_()[PERSON, :2, 0, 0] = torch.tensor([1.0, -1.0])
    model[1].bias.data.fill_(-2)[ROAD] = -1
    model[1].bias.data[PERSON] = -3
    video = street("clear", 8, stride=0.02)
    segmenter = taught(Oracle(video), model)
    for index, shot in enumerate(video):
        segmenter(shot.rgb, stamp=1 + index)
    assert segmenter.adapter.report(0).vote > 0.5
    rgb = shot.rgb.copy()
    rgb[70:90, 76:84] = (230, 20, 60)  # about as bright as the road
    assert (segmenter.predict(rgb, stamp=8.05).mask[71:89, 77:83] == PERSON).all()


def test_30_hz_video_teaches_as_much_as_its_keyframes_alone():
    steps = []
    for stride in (1, 15):
        video = street("clear", 46, stride=0.3)[::stride]
        segmenter = taught(Oracle(video), tiny_model(19))
        for index, shot in enumerate(video):
            segmenter(shot.rgb, stamp=1 + index * stride / 29.9)
        steps.append(segmenter.steps)
    assert steps[0] == steps[1] > 0


def test_masks_go_on_when_the_teacher_fails(caplog):
    def broken(rgb, size):
        raise RuntimeError("out of memory")

    segmenter = taught(broken, tiny_model(19))
    score(segmenter, VIDEO[:3])
    assert caplog.text.count("without a teacher") == 1
    assert "out of memory" in segmenter.adapter.teacher_status
