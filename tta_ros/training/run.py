"""One run's surroundings: its data, its scratch folder, and the model folder that it leaves."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from tta_ros import __version__
from tta_ros.calibration import calibrate
from tta_ros.config import Settings, Training, parse_size
from tta_ros.files import refuse_existing, write_json
from tta_ros.frames.datasets import Sample, open_samples
from tta_ros.frames.sources import open_recording
from tta_ros.inference.device import choose_precision
from tta_ros.inference.heap import keep_freed_memory
from tta_ros.models.body import Body
from tta_ros.models.card import Card
from tta_ros.models.loading import PROFILE_FILE
from tta_ros.models.making import save_model
from tta_ros.models.weights import fingerprint
from tta_ros.segmenter import Segmenter
from tta_ros.training import exemplars, loop, report
from tta_ros.training.checkpoint import Checkpoint
from tta_ros.training.data import Frames, Framing, Labelled, unpack
from tta_ros.training.distributed import DistributedContext
from tta_ros.training.task import TrainingTask
from tta_ros.training.trainable import TrainableModel

SCRATCH = ".training"


class TrainingRun:
    def __init__(
        self,
        out: Path,
        settings: Settings,
        training: Training,
        world: DistributedContext,
        job: dict[str, Any],
        overwrite: bool,
    ) -> None:
        """`job` holds the command's arguments: an unfinished run is resumed only if they are the same."""
        refuse_existing(out, overwrite, ignore=SCRATCH)
        self.out, self.settings, self.training, self.world = out, settings, training, world
        self.folder = out / SCRATCH / str(world.rank)
        self.input_size = parse_size(settings.input_size)
        self.job = json.loads(json.dumps({**job, "processes": world.size}, default=str))
        self._overwrite = overwrite
        self.facts: dict[str, Any] = {}  # what else decides the result
        self.validation: dict[Path, Labelled] = {}
        keep_freed_memory()

    def trainable(self, body: Body, card: Card) -> TrainableModel:
        card = replace(card, input_size=self.input_size or card.input_size)
        return TrainableModel(body, card, choose_precision(self.settings.precision, self.world.device))

    def framing(self, student: TrainableModel, frames: Frames) -> Framing:
        return Framing(student.card, self.input_size, parse_size(self.training.crop), frames.read(frames.samples[0])[0])

    def samples(self, roots: Sequence[Path], split: str | None = None, prefer: str = "train") -> list[Sample]:
        return open_samples(roots, split, prefer, self.settings.bit_depth)

    def unlabelled(self, paths: Sequence[Path], student: TrainableModel) -> Frames:
        recordings = [
            open_recording(path, self.job["topic"], self.job["split"], self.settings.bit_depth) for path in paths
        ]
        folder = self.folder / "frames"
        frames = unpack(recordings, self.training.frames, student.card, self.input_size, folder, self.world)
        self.facts["unlabelled frames"] = frames.checksum
        return frames

    def validate_on(self, paths: Sequence[Path], student: TrainableModel) -> None:
        self.validation = {
            path: Labelled(self.samples([path], prefer="val"), len(student.classes)).checked() for path in paths
        }

    def complete(
        self,
        task: TrainingTask,
        *,
        clear: Frames,
        watched: Frames,
        labelled: Labelled | None,
        kept: Sequence[Labelled | None],
        source_shares: np.ndarray | None = None,
    ) -> str:
        """Train, and leave the model folder, with a profile from `clear` and exemplars from `kept`.

        Returns the report, to the leader.
        """
        student, before, after = task.student, self.folder / "before", self.folder / "after"
        facts = {**self.facts, "weights": fingerprint(student.body), "labelled frames": labelled and labelled.checksum}
        checkpoint = Checkpoint(self.out / SCRATCH / "checkpoint.safetensors", self.job | facts, self.world)
        if self.world.leads:
            checkpoint.drop_other_job(self._overwrite)
            save_model(student.body, student.card, before)
        loop.train(task, self.training, self.world, checkpoint)
        if not self.world.leads:
            shutil.rmtree(self.folder, ignore_errors=True)
            return ""
        shutil.rmtree(after, ignore_errors=True)
        save_model(student.body, student.card, after)
        exemplars.save(after, self.framing(student, watched), *kept)
        models = [
            Segmenter(**asdict(replace(self.settings, model=str(folder), method="frozen", profile="", backend="torch")))
            for folder in (before, after)
        ]
        network = models[1].network
        frames = (rgb for rgb, _ in clear.spread(report.SAMPLE))
        calibrate(network, frames, self.input_size).save(after / PROFILE_FILE, network)
        sections = {"Predictions on the training frames": report.movement(models, watched, source_shares)}
        if labelled and not self.validation:
            sections["Accuracy on the training labels"] = report.accuracy(models, labelled, report.SAMPLE)
        for path, data in self.validation.items():
            sections[f"Accuracy on {path}"] = report.accuracy(models, data, len(data))
        write_json(after / "report.json", {"settings": {**self.job, "tta_ros": __version__}, "results": sections})
        (after / "report.txt").write_text(text := report.as_text(sections), "utf-8", "backslashreplace")
        if (self.out / exemplars.FOLDER).exists():  # they belong to the model that is being replaced
            (self.out / exemplars.FOLDER).rename(before / exemplars.FOLDER)
        for path in after.iterdir():
            path.replace(self.out / path.name)
        shutil.rmtree(self.out / SCRATCH, ignore_errors=True)
        return text
