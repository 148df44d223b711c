from hypothesis import given
from hypothesis import strategies as st

from tta_ros.adaptation.pacing import SAVINGS, Pacer


def play(pacer, frame, lesson, count=2000):
    lessons = 0
    for _ in range(count):
        if pacer.allows_learning():
            lessons += 1
            pacer.frame_took(frame)
            pacer.learning_took(lesson)
        else:
            pacer.frame_took(frame)
    return lessons


@given(st.floats(0.001, 0.03), st.floats(0.001, 0.5))
def test_learning_fills_the_time_left_over_and_no_more(frame, lesson):
    spare, used = 2000 * (1 / 30 - frame), play(Pacer(30), frame, lesson) * lesson
    assert used <= spare + lesson
    assert used >= min(spare, 2000 * lesson) - 2 * lesson - SAVINGS


def test_no_time_left_means_no_learning_and_no_target_means_no_limit():
    assert play(Pacer(30), 0.04, 0.01) == 0
    assert play(Pacer(0), 1, 1) == 2000
