"""The starter model on the simulated drive."""

import cv2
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
    clear, random = drive("clear"), np.random.default_rng(0)
    noisy = [s._replace(rgb=random.normal(s.rgb, 70).clip(0, 255).astype(np.uint8)) for s in clear]
    gains = [score(auto, shots) - score(frozen, shots) for shots in (noisy, clear, noisy, clear)]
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


def test_what_was_learned_against_another_profile_must_earn_its_strength_again(auto, frozen, tmp_path):
    snow = drive("snow")
    score(auto, snow)
    auto.save(tmp_path / "state")
    restarted = Segmenter(input_size=SIZE)
    restarted.load(tmp_path / "state")
    assert restarted.domains == auto.domains
    assert score(restarted.predict, snow[-1:]) == score(frozen, snow[-1:])


def test_30_hz_video_teaches_about_as_much_as_1_hz_stills(profile):
    video, steps, scores = drive("snow", 150, stride=0.25), [], []
    for stride in (1, 30):
        segmenter = Segmenter(input_size=SIZE, profile=profile)
        for index in range(0, len(video), stride):
            segmenter(video[index].rgb, stamp=index / 30)
        steps.append(segmenter.steps)
        scores.append(score(segmenter.predict, drive("snow", 6, 100)))
    assert steps[1] <= steps[0] <= 4 * steps[1]
    assert abs(scores[0] - scores[1]) < 3


def test_a_profile_from_another_camera_does_no_harm(frozen):
    soft = [s._replace(rgb=cv2.GaussianBlur(s.rgb, (0, 0), 1.5)) for s in drive("clear")]
    assert score(Segmenter(input_size=SIZE), soft) > score(frozen, soft) - 0.5


def test_only_a_named_profile_of_the_right_size_counts_as_this_cameras(auto, caplog):
    assert auto.method.has_own_source(SIZE)
    assert not auto.method.has_own_source((640, 352))
    assert not Segmenter().method.has_own_source((480, 368))
    auto(drive("clear")[0].rgb)
    assert "made at" not in caplog.text
    Segmenter(profile=auto.settings.profile)(drive("clear")[0].rgb)
    assert "made at 320x176, but the network sees 480x272" in caplog.text
