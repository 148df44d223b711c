from collections import Counter
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tta_ros.config import Protocol
from tta_ros.errors import TtaError
from tta_ros.evaluation.metrics import class_iou, confusion, mean_iou, mmseg_mean_iou, purity
from tta_ros.evaluation.protocols import plan
from tta_ros.frames.datasets import Sample, open_dataset

DATASET = {name: [Sample(Path(f"{name}{i}"), Path("label")) for i in range(20)] for name in ("day", "night")}


def runs(played):
    return [len(list(run)) for _, run in groupby(item.condition for item in played)]


def test_scores_by_hand():
    counts = confusion(np.uint8([[0, 0, 0, 1, 255]]), np.uint8([[0, 0, 1, 2, 0]]), 3)
    assert class_iou(counts) == pytest.approx({0: 200 / 3, 1: 0})
    assert class_iou(counts, min_share=0.3).keys() == {0}
    assert (mean_iou(counts), mmseg_mean_iou(np.pad(counts, (0, 1)))) == pytest.approx((100 / 3, 200 / 9))
    assert confusion(np.uint8([[0, 1]]), np.uint8([[255, 1]]), 19).nonzero() == ([1], [1])
    assert purity("aaabb", [0, 0, 1, 1, 1]) == 0.8


@given(st.sampled_from(["continual", "switching", "mixed"]), st.integers(1, 3), st.integers(0, 99))
def test_every_round_plays_every_frame_once_and_repeats_from_its_seed(kind, rounds, seed):
    played = plan(DATASET, Protocol(kind, rounds), seed)
    assert set(Counter((item.round, item.sample) for item in played).values()) == {1}
    assert len(played) == 40 * rounds
    assert played == plan(DATASET, Protocol(kind, rounds), seed)


def test_how_often_conditions_change():
    assert runs(plan(DATASET, Protocol(rounds=2, stride=2), 0)) == [10] * 4
    switching = runs(plan(DATASET, Protocol("switching"), 0))
    assert len(switching) > 2
    assert all(length % 5 == 0 for length in switching)
    assert min(runs(plan(DATASET, Protocol("mixed"), 0))) == 1
    assert plan(DATASET, Protocol("mixed"), 0) != plan(DATASET, Protocol("mixed"), 1)


def test_gradual_severity_rises_and_falls():
    played = plan(DATASET, Protocol("gradual", conditions="day:fog:3"), 0)
    assert [level for level, _ in groupby(item.severity for item in played)] == [1, 2, 3, 2, 1]


@pytest.mark.parametrize("kind", ["fog", "impulse_noise", "glass_blur"])
def test_corruptions_repeat_from_the_seed(dataset, kind):
    item = plan(open_dataset(dataset), Protocol(conditions=f"clear:{kind}:3"), 0)[0]
    first, again, other = (item.read(19, seed)[0] for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("conditions", "cause"), [("nigt", "'night'"), ("day:fogg:3", "'fog'"), ("day:fog:9", "1 to 5")]
)
def test_bad_conditions(conditions, cause):
    with pytest.raises(TtaError, match=cause):
        plan(DATASET, Protocol(conditions=conditions), 0)
