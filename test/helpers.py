"""Small models and frames that many tests share."""

from functools import cache

import cv2
import numpy as np
import torch
from torch import nn

from tta_ros import Segmenter
from tta_ros.calibration import calibrate
from tta_ros.classes import Classes
from tta_ros.evaluation.metrics import confusion, mean_iou
from tta_ros.frames.simulation import simulate
from tta_ros.models.card import Card
from tta_ros.models.making import save_model
from tta_ros.models.segformer import SegFormer
from tta_ros.teacher.teacher import Opinion

SMALL = (160, 96)
TINY_SEGFORMER = {
    "model_type": "segformer",
    "num_labels": 19,
    "hidden_sizes": [8, 16, 20, 32],
    "depths": [1, 1, 2, 1],
    "decoder_hidden_size": 16,
}


def tiny_model(classes=5, seed=0, norm=nn.BatchNorm2d):
    """Its weights come from NumPy's frozen legacy generator, so stored fixtures fit it in every release."""
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, 2, 1),
        norm(8),
        nn.ReLU(),
        nn.Conv2d(8, 8, 3, 2, 1),
        norm(8),
        nn.ReLU(),
        nn.Conv2d(8, classes, 1),
    )
    random = np.random.RandomState(seed)
    for conv, spread in zip(model[::3], (0.3, 0.2, 1.5), strict=True):
        conv.weight.data = torch.tensor(random.normal(0, spread, conv.weight.shape), dtype=torch.float32)
        conv.bias.data.zero_()
    return model.eval()


def save_tiny_segformer(folder):
    torch.manual_seed(0)
    save_model(SegFormer(TINY_SEGFORMER), Card(Classes.unnamed(19)), folder)
    return folder


def tiny_segmenter(method="auto", **settings):
    return Segmenter(tiny_model(), method, **{"device": "cpu", "precision": "float32", **settings})


def save_profile(segmenter, path, input_size=None):
    network = segmenter.network
    calibrate(network, frames("clear", 6), input_size).save(path, network)
    return path


@cache
def drive(condition, count=12, start=0, stride=3.0):
    return list(simulate([condition], count, stride, start))


def frames(condition, count=12, start=0, size=SMALL):
    return [cv2.resize(frame.rgb, size, interpolation=cv2.INTER_AREA) for frame in drive(condition, count, start)]


def score(segment, shots):
    return mean_iou(sum(confusion(shot.label, segment(shot.rgb).mask, 19) for shot in shots))


def street(condition, count=12, start=0, stride=3.0):
    """The drive at the size that tests can afford."""
    return [
        shot._replace(
            rgb=cv2.resize(shot.rgb, SMALL, interpolation=cv2.INTER_AREA),
            label=cv2.resize(shot.label, SMALL, interpolation=cv2.INTER_NEAREST_EXACT),
        )
        for shot in drive(condition, count, start, stride)
    ]


class Oracle:
    """A teacher that knows the labels of these shots, and gets a share of its blocks wrong, differently each time."""

    def __init__(self, shots, errors=0.0, unknown=()):
        self.labels = {shot.rgb.tobytes(): shot.label for shot in shots}
        self.labels |= {shot.rgb[:, ::-1].tobytes(): shot.label[:, ::-1] for shot in shots}
        self.road_users = np.arange(19) > 10
        self.roles = torch.tensor([(c > 10, c in unknown) for c in range(19)], dtype=torch.float32)
        self.errors, self.random, self.looks = errors, np.random.default_rng(0), 0

    def __call__(self, rgb, size):
        self.looks += 1
        labels = cv2.resize(self.labels[rgb.tobytes()], (80, 48), interpolation=cv2.INTER_NEAREST_EXACT)
        wrong, guesses = self.random.random((6, 10)) < self.errors, self.random.integers(0, 19, (6, 10))
        labels = np.where(np.kron(wrong, np.ones((8, 8))), np.kron(guesses, np.ones((8, 8), int)), labels)
        logits = 6.0 * nn.functional.one_hot(torch.tensor(labels).long().clamp_max(18), 19) * (1 - self.roles[:, 1])
        return Opinion(logits[None].permute(0, 3, 1, 2), {})


def taught(teacher, model="starter", **settings):
    segmenter = Segmenter(
        model, **{"input_size": SMALL, "device": "cpu", "precision": "float32", **settings}, teacher="off"
    )
    segmenter.adapter.voter.teacher, segmenter.adapter.voter.status = teacher, "on"
    return segmenter
