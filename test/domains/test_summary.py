import cv2
import numpy as np
import pytest
from helpers import frames

from tta_ros.domains.summary import NEW_VIEW, FrameSummary


def motorway(seconds):
    """Sky, road and a lorry ahead stay put. Only posts and dashes go by."""
    rgb = np.full((360, 640, 3), 60, np.uint8)
    rgb[:180], rgb[140:220, 290:350] = 190, 20
    for ahead in (np.arange(8) - 1.3 * seconds) % 8 + 1:
        for side in (-1, 1):
            x, y = int(320 + side * 420 / ahead), int(190 + 220 / ahead)
            cv2.line(rgb, (x, y), (x, int(y - 120 / ahead)), (140, 140, 140), 5)
    return rgb


@pytest.mark.parametrize(("before", "after"), [(0, 0), (5, 6), (600, 1)])
def test_a_straight_road_counts_as_driving_whatever_the_stamps(before, after):
    first, second = FrameSummary.of(motorway(0), before), FrameSummary.of(motorway(1), after)
    assert second.change_from(first) < NEW_VIEW
    assert second.differs_from(first)


def test_a_parked_vehicle_sees_nothing_new_in_noise_exposure_trembling_or_a_passer_by():
    rgb, random = frames("clear", 1, size=(640, 360))[0], np.random.default_rng(0)
    passer_by = cv2.rectangle(rgb.copy(), (100, 150), (130, 260), (200, 30, 30), cv2.FILLED)
    for later in (rgb + random.normal(0, 12, rgb.shape), 1.3 * rgb, np.roll(rgb, 1, axis=1), passer_by):
        assert not FrameSummary.of(later.clip(0, 255).astype(np.uint8), 60).differs_from(FrameSummary.of(rgb, 1))


def test_an_unlit_road_is_not_blank_but_a_covered_lens_with_a_caption_is():
    road, covered = np.zeros((2, 360, 640, 3), np.uint8)
    cv2.fillConvexPoly(road, np.array([(320, 180), (200, 320), (440, 320)]), (40, 30, 20))
    cv2.putText(covered, "2024-01-01 12:00:00", (10, 345), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255, 255, 255), 2)
    assert (FrameSummary.of(road).blank, FrameSummary.of(covered).blank) == (False, True)
