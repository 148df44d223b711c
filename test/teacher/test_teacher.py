"""The real DINOv2, and a tiny random one for what does not need its knowledge."""

import numpy as np
import pytest
import torch
from helpers import SMALL, drive, score, street, tiny_model

from tta_ros import Segmenter
from tta_ros.classes import CITYSCAPES
from tta_ros.errors import ModelError
from tta_ros.storage import Stored
from tta_ros.teacher.backbone import size_beside
from tta_ros.teacher.head import Head
from tta_ros.teacher.teacher import Teacher, load_backbone, shipped_head


@pytest.fixture(scope="module")
def tiny_dinov2(tmp_path_factory):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=56)
    Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("dinov2"))
    return str(folder)


def test_the_real_teacher_rescues_the_starter_at_night(dinov2):
    auto, frozen = Segmenter(input_size=SMALL, teacher=dinov2), Segmenter(method="frozen", input_size=SMALL)
    night = drive("night", 6)
    assert score(auto, night) > score(frozen, night) + 5
    assert 0 < auto.predict(night[0].rgb).expected_error < 0.6


def test_classes_are_matched_by_name(dinov2):
    backbone, (shot,) = load_backbone(dinov2, torch.device("cpu"), torch.float32), drive("clear", 1)
    names = ["cone", *(name.title().replace(" ", "_") for name in reversed(CITYSCAPES))]
    plain, other = (Teacher(backbone, shipped_head(each), None, each) for each in (list(CITYSCAPES), names))
    ours, theirs = (teacher(shot.rgb, (224, 126)).logits.argmax(1) for teacher in (plain, other))
    assert theirs.equal(19 - ours)
    assert other.roles[:, 1].tolist() == [1] + [0] * 19
    assert shipped_head(["road", "grass"]) is None


def test_a_teacher_that_its_head_was_not_fitted_to_is_refused(tiny_dinov2, tmp_path):
    with pytest.raises(ModelError, match="fitted to another teacher"):
        Segmenter(tiny_model(19), teacher=tiny_dinov2)
    with pytest.raises(ModelError, match="no DINOv2"):
        Segmenter(tiny_model(19), teacher=tmp_path)
    with pytest.raises(ModelError, match="no head for this model's classes"):
        Segmenter(tiny_model(), teacher=tiny_dinov2)


@pytest.mark.parametrize(("folder", "basis"), [("clear", "the labels"), ("clear/images", "the network's own masks")])
def test_calibrate_fits_a_head_to_any_dinov2(cli, dataset, tiny_dinov2, tmp_path, folder, basis):
    unlabelled = tmp_path / "frames"
    unlabelled.mkdir()
    for path in (dataset / "clear/images").iterdir():
        (unlabelled / path.name).write_bytes(path.read_bytes())
    data, profile = dataset / folder if basis == "the labels" else unlabelled, tmp_path / "profile"
    assert basis in cli("calibrate", data, "--out", profile, "--teacher", tiny_dinov2, "--frames", 4)
    assert 2 < len(Head.found_in(Stored.read(profile, "profile")).classes) < 19
    segmenter, (shot,) = Segmenter(profile=profile, teacher=tiny_dinov2), street("clear", 1, 700)
    segmenter.predict(shot.rgb)
    assert np.mean(segmenter.components()["teacher"] == shot.label) > 0.6


def test_its_size_follows_the_networks_within_limits():
    assert [size_beside(size) for size in ((64, 36), (256, 144), (512, 288), (2048, 1152))] == [
        *[(336, 196)] * 2,
        *[(588, 336)] * 2,
    ]
