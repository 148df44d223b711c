"""The matcher with a teacher's evidence, with slow changes, with several sources, and across resets and restarts."""

import math
from pathlib import Path

import numpy as np
import pytest
from helpers import frames
from hypothesis import given
from hypothesis import strategies as st

from tta_ros.domains import records
from tta_ros.domains.matcher import CameraTrack, Matcher
from tta_ros.domains.summary import WET, FrameSummary
from tta_ros.storage import Stored

WORDS = ("clear", "fog", "night", "rain", "snow")
VIEWS = [FrameSummary.of(np.roll(frames("clear", 1)[0], 40 * turn, axis=0)) for turn in range(2)]
DARK = FrameSummary.of(frames("night", 1)[0])


def style(mean):
    """Two are (the difference of their means) squared / 8 apart."""
    return np.array([[mean] * 4, [1.0] * 4])


def says(word, chance=0.96):
    return {other: math.log(chance if other == word else (1 - chance) / 4) for other in WORDS}


def play(matcher, script, track=None, summary=None):
    """Each step is a style, and a word or nothing from the teacher."""
    track, seen = track or CameraTrack(), []
    for index, (mean, word) in enumerate(script):
        if word:
            matcher.hear(track, says(word) if isinstance(word, str) else word)
        domain = matcher.match(style(mean), track, view := summary or VIEWS[index % 2])
        seen.append(domain.name)
        if not track.outlier:
            matcher.absorb(style(mean), track, view)
    return seen


def restarted(matcher, path):
    Stored("state file", "", *records.describe(matcher)).write(path)
    records.restore(again := Matcher(matcher.capacity), Stored.read(path, "state file"))
    return again


def test_the_teacher_splits_conditions_of_one_style_and_brings_them_back():
    matcher = Matcher(12)
    names = play(matcher, [(0, word) for word in ("rain", "snow", "rain") for _ in range(10)])
    assert names == ["rain"] * 11 + ["snow"] * 10 + ["rain"] * 9
    assert [(d.id, d.condition, d.parent) for d in matcher.domains] == [(0, "rain", None), (1, "snow", 0)]


def test_one_wrong_word_changes_nothing_however_sure():
    script = [(0, "rain")] * 5 + [(0, says("snow", 1 - 1e-9)), (0, "rain"), (0, "rain")] * 5
    assert set(play(Matcher(12), script)) == {"rain"}


def test_the_same_view_heard_again_counts_for_less():
    names = play(Matcher(12), [(0, "clear")] * 5 + [(0, "fog")] * 9, summary=VIEWS[0])
    assert names == ["clear"] * 11 + ["fog"] * 3


def test_a_wrong_first_word_renames_the_domain_and_opens_no_other():
    assert play(matcher := Matcher(12), [(0, "snow")] + [(0, "rain")] * 3) == ["snow", "rain", "rain", "rain"]
    assert len(matcher.domains) == 1


def test_drops_on_the_glass_are_no_condition():
    assert set(play(Matcher(12), [(0, says("rain", 0.6) | {WET: 0.0})] * 9)) == {"rain"}


def test_a_jump_is_followed_before_the_teacher_has_spoken():
    matcher, track = Matcher(12), CameraTrack()
    play(matcher, [(0, "clear")] * 6 + [(2, "fog")] * 6, track)
    assert play(matcher, [(0, None), (0, "fog"), (0, None), (0, "clear")], track) == ["clear"] * 4
    assert [domain.parent for domain in matcher.domains] == [None, None]


def test_style_still_splits_what_has_one_word():
    assert play(Matcher(12), [(0, "fog")] * 6 + [(2, "fog")] * 6)[-1] == "fog 2"


def test_two_odd_frames_do_not_scatter_a_condition_that_the_teacher_still_sees():
    assert set(play(Matcher(12), [(0, "night")] * 6 + [(0.5, "night")] * 2 + [(0, "night")])) == {"night"}


@pytest.mark.parametrize("teacher", [True, False])
def test_a_slow_dusk_ends_in_a_night_of_its_own_and_leaves_day_as_it_was(teacher):
    matcher, track, day = Matcher(12), CameraTrack(), frames("clear", 1)[0]
    for share in [0] * 40 + [*np.linspace(0, 1, 300)] + [1] * 40:
        word = teacher and ("night" if share > 0.5 else "clear")
        play(matcher, [(0.45 * share, word)], track, FrameSummary.of((day * (1 - 0.8 * share)).astype(np.uint8)))
    assert [(d.name, d.parent) for d in matcher.domains] == [("clear", None), ("night", 0)]
    assert play(matcher, [(0, None)], track) == ["clear"]


def test_cameras_of_different_sources_share_no_domain():
    matcher = Matcher(12)
    for source in ("", "rear", "", "rear"):
        play(matcher, [(0, "clear")] * 6, track := CameraTrack(source))
        assert track.domain.source == source
    assert matcher.hold(style(0), CameraTrack("left"), DARK).source == "left"
    assert len(matcher.domains) == 3


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("night", "words"), [(2, (None, None)), (2, ("clear", "night")), (0, ("clear", "night"))])
def test_a_users_name_returns_with_its_condition_after_a_reset(night, words, restart, tmp_path):
    matcher, names = Matcher(12), {0: "day", 1: "after dark"}
    matcher.rename(names)
    play(matcher, [(0, words[0])] * 6 + [(night, words[1])] * 6)
    matcher.reset()
    matcher = restarted(matcher, tmp_path / "state") if restart else matcher
    matcher.rename(names)
    assert not matcher.domains
    assert play(matcher, [(night, words[1])] * 3) == ["after dark"] * 3
    assert [(d.id, d.keyframes) for d in matcher.domains] == [(1, 3)]
    assert play(matcher, [(0, words[0])] * 3)[-1] == "day"


@pytest.mark.parametrize(("mean", "word"), [(5, None), (0, "rain")])
def test_another_condition_after_a_reset_takes_no_users_name(mean, word):
    matcher = Matcher(12)
    matcher.rename({0: "day"})
    play(matcher, [(0, word and "clear")] * 6)
    matcher.reset()
    matcher.rename({0: "day"})
    assert set(play(matcher, [(mean, word)] * 6)) == {word or "clear"}


def test_old_files_get_the_new_words_and_keep_the_users_names():
    stored = Stored.read(Path(__file__).parents[1] / "fixtures" / "state_v1.safetensors", "state file")
    assert [(d.name, d.condition) for d in records.domains_in(stored)] == [
        ("clear", "clear"),
        ("night", "night"),
        ("fog", "fog"),
    ]
    stored.facts["domains"][0]["name"] = "dark"
    stored.facts["domains"][2].update(name="hazy", named_by_user=True)
    assert [d.name for d in records.domains_in(stored)] == ["night 2", "night", "hazy"]


BURST = st.tuples(st.floats(-1, 1), st.sampled_from([None, *WORDS]), st.integers(1, 6), st.sampled_from(["", "rear"]))


@given(st.lists(BURST | st.sampled_from(["reset", "rename"]), max_size=20), st.integers(1, 5), st.booleans())
def test_the_bank_stays_sound_and_survives_a_restart(tmp_path_factory, events, capacity, fixed):
    matcher, tracks = Matcher(capacity, fixed=fixed), {source: CameraTrack(source) for source in ("", "rear")}
    for event in events:
        if event == "reset":
            matcher.reset()
        elif event == "rename":
            matcher.rename({domain.id: f"mine {domain.id}" for domain in matcher.domains[-1:]})
        else:
            mean, word, length, source = event
            play(matcher, [(mean, word)] * length, tracks[source])
            assert tracks[source].domain in matcher.domains
            assert tracks[source].domain.source == source
        known = matcher.domains + matcher.dormant
        assert len({d.id for d in known}) == len({d.name for d in known}) == len(known) <= capacity
        assert all(d.named_by_user or d.name.startswith(d.condition) for d in known)
    again = restarted(matcher, tmp_path_factory.getbasetemp() / "conditions")
    assert records.describe(again)[0] == records.describe(matcher)[0]
