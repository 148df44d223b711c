"""Labels from the joint prediction of a model, as it is before training, and the teacher."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tta_ros.adaptation.auto import judge
from tta_ros.adaptation.auto.constants import MAX_VOTE, SECOND_VIEW
from tta_ros.adaptation.auto.keyframe import labels
from tta_ros.config import Settings, parse_size
from tta_ros.errors import ModelError
from tta_ros.frames.datasets import Sample
from tta_ros.frames.folders import write_png
from tta_ros.inference.masks import resized
from tta_ros.progress import progress
from tta_ros.storage import Stored
from tta_ros.teacher.backbone import size_beside
from tta_ros.teacher.teacher import Teacher, load_teacher
from tta_ros.training import views
from tta_ros.training.data import Frames, Framing, Labelled
from tta_ros.training.distributed import DistributedContext
from tta_ros.training.trainable import TrainableModel

TRIAL_FRAMES = 32


class TeacherLabels(NamedTuple):
    frames: Labelled
    trust: float  # from 0, where the model is the better of the two, to 1
    shares: Tensor  # of each class


def find_teacher(settings: Settings, student: TrainableModel, device: torch.device) -> Teacher | None:
    if settings.teacher == "off":
        return None
    profiles = [Stored.read(Path(settings.profile).expanduser(), "profile")] if settings.profile else []
    try:
        return load_teacher(settings.teacher, student.classes.names, profiles, device, student.precision)
    except ModelError as error:
        if settings.teacher != "auto":
            raise
        logging.getLogger("tta_ros").warning("Going on without a teacher: %s", error)
        return None


@torch.no_grad()
def label_with(
    teacher: Teacher, student: TrainableModel, framing: Framing, target: Frames, settings: Settings, folder: Path,
    world: DistributedContext,
) -> TeacherLabels | None:  # fmt: skip
    """The teacher's share is found as `auto` finds it. Nothing is labelled if that is 0."""
    count = len(student.to(world.device).classes)

    def opinions(rgb: np.ndarray, scale: float = 1.0) -> tuple[Tensor, Tensor]:
        size = framing.size(rgb)
        ours, theirs = (
            (round(scale * width), round(scale * height))
            for width, height in (size, parse_size(settings.teacher_size) or size_beside(size))
        )
        logits = student(torch.from_numpy(views.resize(rgb, student.card.fit(size, ours)))[None].to(world.device))
        return student.upsample(logits, rgb.shape[:2]), resized(teacher(rgb, theirs).logits, rgb.shape[:2])

    unrest = torch.zeros(3, 3, count)
    for rgb, _ in target.spread(TRIAL_FRAMES):
        first, second = opinions(rgb), opinions(rgb[:, ::-1].copy(), SECOND_VIEW)
        views_of = [(labels(a), labels(b.flip(3))) for a, b in zip(first, second, strict=True)]
        unrest += judge.unrest(views_of[0], views_of[1], 1 - teacher.roles[views_of[0][0], 1], count)
    unrest = world.sum(unrest).cpu()
    if not (share := judge.vote_share(unrest / unrest[1, 2].sum().clamp_min(1e-9))):
        return None
    samples, counts = [], torch.zeros(count)
    for index, (rgb, _) in enumerate(progress(target.spread(len(target)), len(target), "frame", "teacher")):
        ours, theirs = opinions(rgb)
        joint = labels(torch.lerp(ours, theirs, share * (1 - teacher.roles[labels(ours), 1])))[0].byte().cpu()
        samples.append(Sample(target.samples[index].image, folder / f"{index}.png"))
        write_png(folder / f"{index}.png", joint.numpy())
        counts += joint.flatten().bincount(minlength=count)
    counts = world.sum(counts)
    return TeacherLabels(Labelled(samples, count), share / MAX_VOTE, counts / counts.sum())
