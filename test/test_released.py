"""What release 0.2.0 made, on the drive below: each method's masks and state file, and a profile."""

from pathlib import Path

import numpy as np
import pytest
from helpers import frames, tiny_segmenter

from tta_ros.config import METHODS
from tta_ros.storage import Stored

FIXTURES = Path(__file__).parent / "fixtures"
MASKS = np.load(FIXTURES / "masks_0.2.0.npz")  # every fourth pixel; auto's without its share for the frame itself
DRIVE = frames("clear", 6) + frames("night", 6) + frames("fog", 6)


def as_then(method, **settings):
    return tiny_segmenter(method, **{"profile": FIXTURES / "profile_v1.safetensors", **settings}, learning_rate=0.003)


@pytest.mark.parametrize("method", [method for method in METHODS if method != "auto"])
def test_the_masks_are_the_same(method):
    segmenter = as_then(method)
    masks = np.stack([segmenter(rgb).mask[::4, ::4] for rgb in DRIVE])[2::3]
    assert np.mean(masks == MASKS[method]) > 0.999


@pytest.mark.parametrize("method", METHODS)
def test_a_state_file_opens_whole(method, tmp_path):
    old = Stored.read(path := FIXTURES / f"state_v1_{method}.safetensors", "state file")
    (segmenter := as_then(method)).load(path)
    segmenter.save(tmp_path / "state")
    (segmenter := as_then(method)).load(tmp_path / "state")
    new = segmenter.snapshot()
    assert segmenter.domains == {0: "clear", 1: "night", 2: "fog"}
    counts = ("strength", "keyframes", "observed")
    judges_notes = ("findings", "trials", "frozen_trials", "source_id", "domain_id")  # it made no mask from these
    for name, array in old.arrays.items():
        if method == "auto" and name.endswith(counts):
            assert new.facts["states"][name.split("/")[1]][name.split("/")[2]] == array
        elif method != "auto" or not name.endswith(judges_notes):
            assert np.array_equal(array, new.arrays[name]), name
    same = np.mean(segmenter.predict(DRIVE[-1]).mask[::4, ::4] == MASKS[f"{method} loaded"])
    assert same > 0.999


def test_autos_fixture_is_far_from_the_frozen_network():
    assert np.mean(MASKS["auto loaded"] == MASKS["frozen loaded"]) < 0.8


def test_a_state_learned_without_a_profile_keeps_its_pseudo_source():
    (segmenter := as_then("auto", profile=None)).load(FIXTURES / "state_v1_auto_without_profile.safetensors")
    result = segmenter.predict(DRIVE[-1])
    assert np.mean(result.mask[::4, ::4] == MASKS["auto without profile loaded"]) > 0.999
    assert result.strength > 0


def test_a_name_that_the_user_gave_stays():
    (segmenter := as_then("auto")).load(FIXTURES / "state_v1.safetensors")
    assert segmenter.domains[1] == segmenter.predict(DRIVE[7]).domain_name == "night"
    assert segmenter.matcher.domains[1].named_by_user
