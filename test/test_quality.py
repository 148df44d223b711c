import math

import cv2
import numpy as np
import pytest
from helpers import frames
from hypothesis import given
from hypothesis import strategies as st

from tta_ros.domains.summary import WET, FrameSummary
from tta_ros.quality import QualityMonitor

SIZE = (480, 272)
CLEAR = frames("clear", 12, size=SIZE)
OK = ("ok", "")


def noisy(image, deviation=2, seed=0):
    return (image + np.random.default_rng(seed).normal(0, deviation, CLEAR[0].shape)).clip(0, 255).astype(np.uint8)


def grades(pictures, monitor=None, error=math.nan, late=False):
    monitor, seen = monitor or QualityMonitor(), []
    for rgb in pictures:
        monitor.inspect(rgb, FrameSummary.of(rgb))
        seen.append(monitor.grade(error, late))
    return seen


def defocused(rgb):
    return noisy(cv2.GaussianBlur(rgb, (0, 0), 5))


def blocked(rgb, tone=15):
    return noisy(cv2.rectangle(rgb.copy(), (0, 0), (190, 272), (tone,) * 3, cv2.FILLED))


@pytest.mark.parametrize("condition", ["clear", "fog", "night", "rain", "snow"])
def test_weather_is_no_fault(condition):
    assert set(grades(frames(condition, 8, size=SIZE))) == {OK}


@pytest.mark.parametrize(
    ("reason", "rgb"),
    [
        ("covered", noisy(0, 0)),
        ("covered", noisy(14, 6)),
        ("covered", noisy(np.linspace(0, 1, 480)[:, None] * (90, 20, 10) + 10)),  # a finger
        ("dazzled", noisy(255, 0)),
        ("dazzled", noisy(3.0 * CLEAR[0] + 110)),
        ("noise", noisy(128, 70)),
        ("noise", noisy(128, 70)[:48, :64]),
    ],
)
def test_an_unusable_frame_is_flagged_at_once_and_trust_returns_slowly(reason, rgb):
    assert QualityMonitor().inspect(rgb, FrameSummary.of(rgb)) == reason
    assert grades([CLEAR[0], rgb, *CLEAR[1:5]]) == [OK] + [("unusable", reason)] * 3 + [OK] * 2


def test_a_stuck_driver_is_unusable_but_a_standing_vehicle_is_fine():
    assert grades([CLEAR[0]] * 7) == [OK] * 5 + [("unusable", "repeated")] * 2
    assert set(grades(noisy(CLEAR[0], 1, seed) for seed in range(12))) == {OK}


def test_a_repeat_is_bit_for_bit_even_in_a_buffer_that_the_caller_reuses():
    def flickering(rgb):
        for _ in range(12):
            rgb[-1, -1, 2] ^= 1
            yield rgb

    assert set(grades(flickering(CLEAR[0].copy()))) == {OK}


@pytest.mark.parametrize(
    ("reason", "spoil"),
    [("defocused", defocused), ("partly blocked", blocked), ("partly blocked", lambda rgb: blocked(rgb, 180))],
)
def test_a_poor_picture_degrades_but_one_frame_toggles_nothing(reason, spoil):
    poor, bad = [spoil(rgb) for rgb in CLEAR], ("degraded", reason)
    assert set(grades([*CLEAR[:3], poor[3], *CLEAR[4:]])) == {OK}
    assert grades([CLEAR[0], *poor[:4], CLEAR[4], *poor[5:7], *CLEAR[:6]]) == [OK] * 3 + [bad] * 9 + [OK] * 2
    assert grades(poor[:1]) == [bad]


def test_the_teacher_tells_of_drops_on_the_glass():
    monitor = QualityMonitor()
    for chance, grade in [(0.1, OK), (0.99, ("degraded", "wet")), (0.1, OK)]:
        monitor.hear({"rain": 0.0, WET: math.log(chance)})
        assert grades(CLEAR[:6], monitor)[-1] == grade


def test_an_expected_error_that_hovers_at_the_limit_does_not_flicker():
    monitor = QualityMonitor()
    seen = [grades(CLEAR[:6], monitor, error)[-1][1] for error in (0.33, 0.37, 0.33, 0.2)]
    assert seen == ["", "high expected error", "high expected error", ""]


def test_only_lasting_lateness_degrades():
    assert grades(CLEAR[:3], late=True) == [OK, OK, ("degraded", "late")]


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 255), st.integers(0, 99))
def test_any_small_frame_gets_a_grade_with_a_reason_unless_ok(width, height, level, deviation):
    for status, reason in grades([noisy(level, deviation)[:height, :width], CLEAR[0]]):
        assert (status == "ok") == (not reason)
