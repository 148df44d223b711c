from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from tta_ros.classes import IGNORE, Classes
from tta_ros.config import SelfTraining, parse_classes
from tta_ros.frames.datasets import Sample
from tta_ros.frames.folders import write_png
from tta_ros.frames.sources import Frame, Recording
from tta_ros.models.card import Card
from tta_ros.training import loop, views
from tta_ros.training.data import Frames, Framing, NewLabels, unpack
from tta_ros.training.distributed import DistributedContext
from tta_ros.training.dual_teacher import DualTeacher
from tta_ros.training.hcrpl import Hcrpl, portion
from tta_ros.training.task import cross_entropy
from tta_ros.training.trainable import TrainableModel

ALONE = DistributedContext(torch.device("cpu"))
PLAIN = SelfTraining(calibration=False, self_ensembling=False, temporal_ensembling=False)
sides = st.integers(8, 90)


class Colours(nn.Module):
    """Its probabilities are in proportion to a pixel's first `count` channels."""

    def __init__(self, count):
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(count, 1, 1))

    def forward(self, image):
        return image[:, : len(self.bias)].clamp_min(1e-9).log() + self.bias


def trainable(count):
    return TrainableModel(Colours(count), Card(Classes.unnamed(count), (0, 0, 0), (1, 1, 1)), torch.float32)


def hcrpl(tmp_path, rgb, **parts):
    write_png(tmp_path / "frame.png", rgb)
    student = trainable(2)
    framing = Framing(student.card, rgb.shape[1::-1], None, rgb)
    target = Frames([Sample(tmp_path / "frame.png", None)])
    return Hcrpl(student, framing, target, None, replace(PLAIN, **parts), tmp_path / "labels", ALONE)


def labels_of(task, stage):
    task.stage = stage
    task.begin()
    return task.pseudo_labelled.read(task.pseudo_labelled.samples[0])[1]


def bands(*reds):
    """Rows in which class 0 has these probabilities, in 200ths."""
    column = np.array([(red, 200 - red, 0) for red in reds], np.uint8)
    return np.repeat(column[:, None], 32, axis=1)


def test_each_class_gives_its_most_confident_portion_which_grows(tmp_path):
    task = hcrpl(tmp_path, bands(*range(198, 118, -4), *range(98, 18, -4)))
    first, later = labels_of(task, 0)[:, 0], labels_of(task, 7)[:, 0]
    assert first.tolist() == [0] * 2 + [IGNORE] * 36 + [1] * 2
    assert later.tolist() == [0] * 9 + [IGNORE] * 22 + [1] * 9
    assert [portion(round_) for round_ in (0, 2, 16, 99)] == pytest.approx([0.1, 0.2, 0.9, 0.9])


@pytest.mark.parametrize("calibration", [False, True])
def test_calibration_rescues_a_class_that_never_wins(tmp_path, calibration):
    task = hcrpl(tmp_path, bands(*[190] * 16, *[120] * 16), calibration=calibration)
    assert (labels_of(task, 1)[-1, 0] == 1) == calibration  # against equal shares


@pytest.mark.parametrize("temporal_ensembling", [False, True])
def test_temporal_ensembling_outvotes_one_odd_round_even_if_it_is_repeated(tmp_path, temporal_ensembling):
    task = hcrpl(tmp_path, bands(*[180] * 32), temporal_ensembling=temporal_ensembling)
    assert (labels_of(task, 0) == 0).all()
    task.student.body.bias.data[1] = np.log(36)  # from 0.9 to 0.2
    for _ in range(3):
        assert (labels_of(task, 1) == (0 if temporal_ensembling else 1)).all()


def test_self_ensembling_turns_the_mirrored_view_back(tmp_path):
    task = hcrpl(tmp_path, bands(*[180] * 16, *[30] * 16).swapaxes(0, 1), self_ensembling=True)
    assert labels_of(task, 0)[0, [2, -3]].tolist() == [0, 1]


def test_the_new_teacher_rounds_only_a_sure_new_class_and_the_old_one_speaks_only_of_old_classes():
    student, frames = trainable(3), torch.tensor([[[(10, 10, 80), (30, 30, 40), (40, 40, 20)]]] * 2, dtype=torch.uint8)
    task = DualTeacher(student, trainable(2), None, NewLabels([], 2, ["cone"]), None, ALONE)
    assert task.new_targets(frames)[0, 1, 0].tolist() == pytest.approx([1, 0.4, 0.2])
    background = torch.zeros(2, 1, 3, dtype=torch.uint8)
    student.body.bias.data[2] = -50
    assert task(frames, frames, background).item() == pytest.approx(0, abs=1e-6)
    student.body.bias.data[0] = np.log(3)
    assert task(frames, frames, background).item() == pytest.approx(4 * np.log(4 / 3) / 2)
    task.after_step()
    assert task.new_teacher.body.bias[2].item() == pytest.approx(-0.5)


def test_any_other_value_is_not_a_new_class():
    values = np.array([0, 18, 19, 20, 21, 255, 256 + 19], np.uint16)
    assert NewLabels([], 19, ["a", "b"]).as_label(values).tolist() == [0, 0, 1, 2, 0, 0, 0]


def test_cross_entropy_is_torchs_but_zero_for_no_labels():
    torch.manual_seed(0)
    logits, weights = torch.randn(1, 3, 1, 4), torch.tensor([1.0, 2, 7])
    labels = torch.tensor([[[0, 2, IGNORE, 1]]])
    assert cross_entropy(logits, labels, weights).isclose(
        nn.CrossEntropyLoss(weights, ignore_index=IGNORE)(logits, labels)
    )
    assert cross_entropy(logits, torch.full_like(labels, IGNORE), weights) == 0


@given(st.tuples(sides, sides), st.tuples(sides, sides), st.integers(0, 999))
def test_a_view_has_the_crops_size_and_its_label_moves_with_it(size, crop, seed):
    random, label = np.random.default_rng(seed), np.zeros((40, 60), np.uint8)
    label[10:30, 5:25] = 255
    rgb, moved = views.weak(np.dstack([label] * 3), label, size, crop, random, wanted=label > 0)
    assert moved.shape == crop[::-1]
    assert not moved[rgb[..., 0] == 0].any()
    assert moved[rgb[..., 0] == 255].all()
    assert rgb.any()
    for view in (views.strong(rgb, random), views.relight(rgb, rgb // 4, random)):
        assert (view.shape, view.dtype) == (rgb.shape, np.uint8)


def test_a_long_recording_is_sampled_evenly_and_only_the_chosen_frames_are_read(tmp_path):
    read, rgb = [], np.random.default_rng(0).integers(256, size=(4, 4, 3), dtype=np.uint8)
    frames = (Frame("", None, lambda index=index: read.append(index) or rgb) for index in range(10_000))
    assert len(unpack([Recording(frames, 10_000)], 4, Card(), None, tmp_path, ALONE)) == 4
    assert read == [0, 2500, 5000, 7500]


@given(st.lists(st.from_regex(r"\w([\w ]*\w)?", fullmatch=True), min_size=1, unique=True))
def test_class_lists_as_people_type_them(names):
    assert parse_classes(",".join(names)) == parse_classes(f" {' , '.join(names)},") == names


def test_the_optimiser_meets_gradients_with_their_weights_strides():
    weight, strides = nn.Parameter(torch.ones(4, 6, 1, 1)), []
    weight.grad = torch.ones(4, 1, 1, 6).permute(0, 3, 1, 2)
    optimiser = torch.optim.SGD([{"params": [weight], "peak": 1}])
    optimiser.register_step_pre_hook(lambda *_: strides.append(weight.grad.stride()))
    loop._step(weight.sum(), optimiser, torch.amp.GradScaler("cpu", enabled=False), 1)
    assert strides == [weight.stride()]
