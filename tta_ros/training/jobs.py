"""The three depot commands: each prepares a student and a course, and runs it."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tta_ros.classes import Classes
from tta_ros.config import SelfTraining
from tta_ros.errors import DataError, ModelError, SettingError
from tta_ros.frames.datasets import has_labels, open_samples
from tta_ros.models.loading import read_model
from tta_ros.models.making import change_classes, new_model
from tta_ros.training.data import Labelled, NewLabels
from tta_ros.training.dual_teacher import DualTeacher
from tta_ros.training.hcrpl import Hcrpl
from tta_ros.training.supervised import Supervised
from tta_ros.training.workshop import Workshop


def train(
    shop: Workshop,
    data: Sequence[Path],
    validate: Sequence[Path],
    *,
    new: str,
    encoder: str,
    names: Sequence[str],
    teacher: str,
) -> str:
    split = shop.job["split"]
    mentor = shop.trainee(*read_model(teacher)[:2]) if teacher else None
    if new:
        classes = Classes.named(names) if names else mentor.classes if mentor else Classes.unnamed(19)
        body, card = new_model(new, classes, encoder, shop.training.seed)
    else:
        body, card, _ = read_model(shop.settings.model)
        if names and card.classes:
            card = replace(card, classes=change_classes(body, card.classes, names))
    student = shop.trainee(body, card).train(bool(new))
    if mentor:
        if mentor.classes.names != student.classes.names:
            raise ModelError(f"the student needs the teacher's --classes: {','.join(mentor.classes.names)}")
        student.card = replace(student.card, multiple=max(card.multiple, mentor.card.multiple))
    bare = [path for path in data if not has_labels(path, split)]
    if bare and not mentor:
        raise DataError(
            f"{bare[0]} has no labels: give a folder with images/ and labels/, or a --teacher to learn from"
        )
    samples = open_samples([path for path in data if path not in bare], split)
    labelled = Labelled(samples, len(student.classes)).checked() if samples else None
    shop.validate_on(validate, student)
    unlabelled = shop.unlabelled(bare, student) if bare else None
    frames = labelled or unlabelled
    assert frames
    course = Supervised(student, shop.framing(student, frames), labelled, unlabelled, mentor)
    return shop.run(course, clear=frames, watched=frames, labelled=labelled)


def self_train(
    shop: Workshop, data: Sequence[Path], validate: Sequence[Path], *, source: Sequence[Path], settings: SelfTraining
) -> str:
    student = shop.trainee(*read_model(shop.settings.model)[:2])
    labelled = Labelled(open_samples(source), len(student.classes)).checked() if source else None
    shop.validate_on(validate, student)
    target = shop.unlabelled(data, student)
    course = Hcrpl(
        student, shop.framing(student, target), target, labelled, settings, shop.folder / "labels", shop.team
    )
    shares = labelled.shares if labelled else None
    return shop.run(course, clear=labelled or target, watched=target, labelled=labelled, source_shares=shares)


def add_classes(
    shop: Workshop,
    labelled: Sequence[Path],
    unlabelled: Sequence[Path],
    validate: Sequence[Path],
    *,
    names: Sequence[str],
    old_teacher: bool,
) -> str:
    body, card, _ = read_model(shop.settings.model)
    old = shop.trainee(copy.deepcopy(body), card)
    for name in names:
        if name.casefold() in map(str.casefold, old.classes.names):
            raise SettingError(f"the model already has the class '{name}'")
    student = shop.trainee(body, replace(card, classes=change_classes(body, old.classes, [*old.classes.names, *names])))
    labels = NewLabels(open_samples(labelled, shop.job["split"]), len(old.classes), names).checked()
    shop.validate_on(validate, student)
    frames = shop.unlabelled(unlabelled, student) if unlabelled else None
    course = DualTeacher(
        student, old if old_teacher else None, shop.framing(student, labels), labels, frames, shop.team
    )
    return shop.run(course, clear=frames or labels, watched=frames or labels, labelled=labels)
