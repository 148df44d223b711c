"""Each camera's own profile and ignore mask, and the trust signal in its results."""

from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from helpers import SMALL, frames, tiny_segmenter
from hypothesis import given
from hypothesis import strategies as st

from tta_ros.calibration import calibrate
from tta_ros.cameras import IgnoreMask
from tta_ros.errors import FrameError, SettingError

BONNET = cv2.ellipse(np.zeros(SMALL[::-1], np.uint8), (80, 96), (70, 20), 0, 0, 360, 1, -1) > 0


@pytest.fixture
def bonnet(tmp_path):
    cv2.imwrite(str(path := tmp_path / "bonnet.png"), np.kron(BONNET, np.full((2, 2), 255, np.uint8)))
    return path


def test_what_the_bonnet_shows_counts_nowhere(bonnet, tiny_profile):
    random, states = np.random.default_rng(0), []
    for paint in (lambda: 0, lambda: random.integers(0, 256, (BONNET.sum(), 3))):
        segmenter = tiny_segmenter(profile=tiny_profile, ignore_mask=bonnet)
        for rgb in frames("fog", 5):
            rgb[BONNET] = paint()
            given, result = rgb.copy(), segmenter(rgb)
            assert np.array_equal(rgb, given)
        assert np.array_equal(result.mask == 255, BONNET)
        assert not result.confidence[BONNET].any()
        assert (result.status, result.confidence[~BONNET].min() > 0) == ("ok", True)
        states.append({**segmenter.snapshot().arrays, "mask": result.mask})
    assert all(np.array_equal(array, states[1][name]) for name, array in states[0].items())


@given(st.integers(0, 1000))
def test_any_shape_is_filled_from_visible_pixels_alone(tmp_path_factory, seed):
    white = np.kron(np.random.default_rng(seed).random((6, 8)) < 0.4, np.ones((4, 4), np.uint8))
    cv2.imwrite(str(path := tmp_path_factory.getbasetemp() / "shape.png"), white)  # of 0 and 1
    concealed, ignored = IgnoreMask(str(path)).conceal(np.dstack([255 * white] * 3))
    assert np.array_equal(ignored, white > 0)
    assert not concealed.any()


def test_a_mask_that_cannot_be_meant_is_refused(bonnet, tmp_path):
    cv2.imwrite(str(tmp_path / "black.png"), np.zeros((9, 16), np.uint8))
    for name, cause in (("black.png", "0% white"), ("missing.png", "cannot be read")):
        with pytest.raises(SettingError, match=cause):
            tiny_segmenter(ignore_mask=tmp_path / name)
    with pytest.raises(FrameError, match="another shape"):
        tiny_segmenter(ignore_mask=bonnet)(frames("clear", 1, size=(96, 96))[0])
    with pytest.raises(SettingError, match="did you mean 'profile'"):
        tiny_segmenter(**{"front.profil": bonnet})


def test_each_camera_has_its_own_mask_profile_and_domains(bonnet, tiny_profile, tmp_path):
    network = tiny_segmenter("frozen").network
    (rear := calibrate(network, frames("rain", 4))).save(tmp_path / "rear", network)
    settings = {"profile": tiny_profile, "rear.profile": tmp_path / "rear", "front.ignore_mask": bonnet}
    segmenter = tiny_segmenter(**settings)
    for rgb in frames("clear", 5):
        results = {camera: segmenter(rgb, camera) for camera in ("front", "rear")}
    assert [(result.mask == 255).any() for result in results.values()] == [True, False]
    segmenter.save(tmp_path / "state")
    (restarted := tiny_segmenter(**settings)).load(tmp_path / "state")
    sources = [restarted.adapter.store.states[restarted.predict(rgb, camera).domain].source for camera in results]
    assert sources == [segmenter.adapter.profiles[""].fingerprint, rear.fingerprint]


@pytest.mark.parametrize(("level", "reason"), [(0, "covered"), (255, "dazzled")])
def test_a_blank_frame_is_unusable_at_once_and_has_no_confidence(level, reason):
    segmenter, (rgb,) = tiny_segmenter(), frames("clear", 1)
    assert segmenter(rgb).status == "ok"
    result = segmenter(np.full_like(rgb, level))
    assert (result.status, result.reason, result.confidence.max()) == ("unusable", reason, 0)


def styles_measured(pictures, rate):
    """Which frames had their own. The camera stands, and only its noise changes."""
    segmenter, random = tiny_segmenter("frozen"), np.random.default_rng(0)
    measure = segmenter.adapter.style = Mock(wraps=segmenter.adapter.style)
    counts = [0]
    for index, rgb in enumerate(pictures):
        segmenter(rgb ^ (random.random(rgb.shape) < 0.05), stamp=1 + index / rate if rate else 0)
        counts.append(measure.call_count)
    return np.flatnonzero(np.diff(counts)).tolist()


def test_on_fast_video_a_style_stands_for_a_moment_but_not_through_a_change():
    (clear,), (fog,) = frames("clear", 1), frames("fog", 1)
    assert styles_measured([clear] * 7, 30) == [0, 3, 6]
    assert styles_measured([clear] * 4, 10) == styles_measured([clear] * 4, 0) == [0, 1, 2, 3]
    assert styles_measured([clear] * 4, -30) == [0, 1, 2, 3]
    assert styles_measured([clear, fog, fog, fog, clear], 30) == [0, 1, 2, 4]
    assert styles_measured([clear, cv2.blur(clear, (3, 3))], 30) == [0, 1]
