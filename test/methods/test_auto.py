"""The starter model on the simulated drive."""

import numpy as np
import pytest
from helpers import drive, score

from tta_ros import Segmenter
from tta_ros.calibration import calibrate
from tta_ros.models.loading import STARTER

SIZE = (320, 176)


@pytest.fixture(scope="module")
def frozen():
    return Segmenter(method="frozen", input_size=SIZE)


@pytest.fixture(scope="module")
def profile(frozen, tmp_path_factory):
    path, network = tmp_path_factory.mktemp("street") / "profile", frozen.method.network
    calibrate(network, (shot.rgb for shot in drive("clear", 16, 1000, 9)), SIZE).save(path, network)
    return path


@pytest.fixture
def auto(profile):
    return Segmenter(input_size=SIZE, profile=profile)


def test_it_gains_in_bad_weather_and_does_no_harm_in_good(auto, frozen):
    gains = {c: score(auto, drive(c, 16)) - score(frozen, drive(c, 16)) for c in ("snow", "clear", "fog")}
    assert gains.pop("clear") > -0.5
    assert min(gains.values()) > 3


def test_without_a_profile_it_waits_for_a_better_domain_to_stand_in(frozen, tmp_path):
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(STARTER / name)
    auto = Segmenter(tmp_path, input_size=SIZE)
    gains = [score(auto, drive(c)) - score(frozen, drive(c)) for c in ("snow", "clear", "snow", "clear")]
    assert gains[0] == gains[3] == 0
    assert gains[1] > -0.5
    assert gains[2] > 5


def test_a_frame_unlike_its_domain_is_left_to_the_frozen_model(auto, frozen):
    score(auto, drive("snow", 6))
    rgb = drive("clear")[0].rgb
    assert np.array_equal(auto(rgb).mask, frozen(rgb).mask)


def test_after_a_restart_the_first_frame_is_as_good_as_the_last(auto, profile, frozen, tmp_path):
    snow = drive("snow")
    score(auto, snow + drive("clear", 4) + snow)
    auto.save(tmp_path / "state")
    restarted = Segmenter(input_size=SIZE, profile=profile)
    restarted.load(tmp_path / "state")
    assert score(restarted.predict, snow[-1:]) == score(auto.predict, snow[-1:]) > score(frozen, snow[-1:]) + 5


def test_30_hz_video_teaches_about_as_much_as_a_tenth_of_its_frames(profile):
    video, segmenters = drive("snow", 80, stride=0.3), [Segmenter(input_size=SIZE, profile=profile) for _ in "ab"]
    for segmenter, shots in zip(segmenters, (video, video[::10]), strict=True):
        score(segmenter, shots)
    fast, slow = (score(segmenter.predict, drive("snow", 6, 100)) for segmenter in segmenters)
    assert segmenters[0].steps < len(video) / 2
    assert abs(fast - slow) < 3
