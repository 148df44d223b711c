import math

import numpy as np
import pytest
from helpers import frames
from hypothesis import given
from hypothesis import strategies as st

from tta_ros import Segmenter
from tta_ros.domains.matcher import CameraTrack, Matcher
from tta_ros.domains.style import DETAIL_WEIGHT, bhattacharyya
from tta_ros.domains.summary import FrameSummary

SUMMARY = FrameSummary.of(frames("clear", 1)[0])


def style(mean, variance=1.0):
    return np.array([[mean] * 4, [variance] * 4])


def play(matcher, means):
    track, ids = CameraTrack(), []
    for mean in means:
        ids.append(matcher.match(style(mean), track, SUMMARY).id)
        if not track.outlier:
            matcher.absorb(style(mean), track, SUMMARY)
    return ids


def test_the_distance_is_bhattacharyyas():
    assert bhattacharyya(style(0), style(2, 4)) == pytest.approx(4 / 20 + 0.5 * math.log(5 / 4))
    only_detail = np.array([[2, 2, 0, 0], [1, 1, 1, 1]])
    assert bhattacharyya(style(0), only_detail) == pytest.approx(DETAIL_WEIGHT * 0.5)


def test_a_change_is_followed_within_two_frames_and_a_return_at_once():
    assert play(Matcher(12), [0, 0, 3, 3, 3, 0, 3]) == [0, 0, 0, 1, 1, 0, 1]


def test_one_odd_frame_opens_nothing():
    assert set(play(Matcher(12), [0, 0, 5, 0, -5, 5, 0])) == {0}


def test_a_slow_sunset_does_not_drag_day_along():
    ids = play(Matcher(12), [*np.linspace(0, 4, 2000), 0])
    assert ids[-2] != 0
    assert ids[-1] == 0


def test_twins_merge_into_the_older():
    matcher = Matcher(12)
    matcher.open(style(0), SUMMARY)
    matcher.open(style(0.1), SUMMARY)
    assert play(matcher, [0.1, 0.1]) == [1, 0]
    assert [domain.id for domain in matcher.domains] == [0]


def test_a_full_bank_evicts_what_it_knows_least_but_nothing_that_the_user_named():
    matcher = Matcher(3)
    matcher.rename({2: "tunnel"})
    play(matcher, [0] * 30 + [3] * 5 + [6] * 3 + [9] * 5)
    assert {domain.id: domain.name for domain in matcher.domains} == {0: "clear", 2: "tunnel", 3: "clear 2"}


def test_a_fixed_bank_keeps_its_domains():
    assert set(play(Matcher(2, fixed=True), [0, 0, 3, 3, 9, 9, 9, -9, -9])) == {0, 1}


@given(st.lists(st.tuples(st.floats(-9, 9), st.integers(1, 4)), min_size=1, max_size=30), st.integers(1, 5))
def test_the_bank_stays_within_its_cap_with_distinct_ids_and_names(bursts, capacity):
    matcher = Matcher(capacity)
    play(matcher, [mean for mean, length in bursts for _ in range(length)])
    assert len({d.id for d in matcher.domains}) == len({d.name for d in matcher.domains}) == len(matcher.domains)
    assert 1 <= len(matcher.domains) <= capacity


def test_the_simulated_conditions_get_a_steady_and_readable_label():
    segmenter = Segmenter(method="frozen", input_size=(256, 144))
    names = {"clear": "clear", "fog": "fog", "night": "night", "snow": "noise"}
    for first_round in (True, False):
        for condition, name in names.items():
            results = [segmenter(rgb) for rgb in frames(condition, 8, size=(480, 272))]
            assert {result.domain_name for result in results[first_round:]} == {name}
    glare = frames("clear", 1, size=(480, 272))[0].clip(0, 145) + 110
    assert [segmenter(glare).domain_name for _ in range(2)][-1] == "glare"
