"""The three depot commands: each prepares a student and a task, and runs it."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tta_ros.classes import Classes
from tta_ros.config import SelfTraining
from tta_ros.errors import DataError, ModelError, SettingError
from tta_ros.frames.datasets import has_labels
from tta_ros.models.loading import read_model
from tta_ros.models.making import change_classes, new_model
from tta_ros.models.weights import fingerprint
from tta_ros.training import exemplars
from tta_ros.training.data import Labelled, NewLabels
from tta_ros.training.dual_teacher import DualTeacher
from tta_ros.training.hcrpl import Hcrpl
from tta_ros.training.run import TrainingRun
from tta_ros.training.supervised import Supervised
from tta_ros.training.teacher_labels import find_teacher, label_with


def train(
    run: TrainingRun,
    data: Sequence[Path],
    validate: Sequence[Path],
    *,
    new: str,
    encoder: str,
    names: Sequence[str],
    teacher: str,
) -> str:
    split = run.job["split"]
    teaching = run.trainable(*read_model(teacher)[:2]) if teacher else None
    earlier = None
    if new:
        classes = Classes.named(names) if names else teaching.classes if teaching else Classes.unnamed(19)
        body, card = new_model(new, classes, encoder, run.training.seed)
    else:
        body, card, _ = read_model(run.settings.model)
        assert card.classes
        if not names or tuple(names[: len(card.classes)]) == card.classes.names:
            earlier = exemplars.find(run.settings.model, len(card.classes))
        if names:
            card = replace(card, classes=change_classes(body, card.classes, names))
    student = run.trainable(body, card).train(bool(new))
    if teaching:
        if teaching.classes.names != student.classes.names:
            raise ModelError(f"the student needs the teacher's --classes: {','.join(teaching.classes.names)}")
        run.facts["teacher's weights"] = fingerprint(teaching.body)
        student.card = replace(student.card, multiple=max(card.multiple, teaching.card.multiple))
    bare = [path for path in data if not has_labels(path, split)]
    if bare and not teaching:
        raise DataError(
            f"{bare[0]} has no labels: give a folder with images/ and labels/, or a --teacher to learn from"
        )
    samples = run.samples([path for path in data if path not in bare], split)
    labelled = Labelled(samples, len(student.classes)).checked() if samples else None
    run.validate_on(validate, student)
    unlabelled = run.unlabelled(bare, student) if bare else None
    frames = labelled or unlabelled
    assert frames
    task = Supervised(student, run.framing(student, frames), labelled, unlabelled, teaching)
    return run.complete(task, clear=frames, watched=frames, labelled=labelled, kept=[earlier])


def self_train(
    run: TrainingRun, data: Sequence[Path], validate: Sequence[Path], *, source: Sequence[Path], settings: SelfTraining
) -> str:
    student = run.trainable(*read_model(run.settings.model)[:2])
    labelled = Labelled(run.samples(source), len(student.classes)).checked() if source else None
    run.validate_on(validate, student)
    target = run.unlabelled(data, student)
    framing, teacher = run.framing(student, target), find_teacher(run.settings, student, run.world.device)
    folder = run.folder / "taught"
    taught = label_with(teacher, student, framing, target, run.settings, folder, run.world) if teacher else None
    run.facts["trust in the teacher"] = round(taught.trust, 2) if taught else 0
    task = Hcrpl(student, framing, target, labelled, settings, run.folder / "labels", run.world, taught)
    shares = labelled.shares if labelled else None
    kept = [exemplars.find(run.settings.model, len(student.classes))]
    return run.complete(
        task, clear=labelled or target, watched=target, labelled=labelled, kept=kept, source_shares=shares
    )


def add_classes(
    run: TrainingRun,
    labelled: Sequence[Path],
    unlabelled: Sequence[Path],
    validate: Sequence[Path],
    *,
    names: Sequence[str],
    old_teacher: bool,
) -> str:
    body, card, _ = read_model(run.settings.model)
    old = run.trainable(copy.deepcopy(body), card)
    for name in names:
        if name.casefold() in map(str.casefold, old.classes.names):
            raise SettingError(f"the model already has the class '{name}'")
    student = run.trainable(
        body, replace(card, classes=change_classes(body, old.classes, [*old.classes.names, *names]))
    )
    labels = NewLabels(run.samples(labelled, run.job["split"]), len(old.classes), names).checked()
    run.validate_on(validate, student)
    frames = run.unlabelled(unlabelled, student) if unlabelled else None
    earlier = exemplars.find(run.settings.model, len(old.classes))
    teacher, shown = (old, earlier) if old_teacher else (None, None)
    task = DualTeacher(
        student, teacher, run.framing(student, labels), labels, frames, run.world, shown, run.training.batch
    )
    return run.complete(task, clear=frames or labels, watched=frames or labels, labelled=labels, kept=[earlier, labels])
