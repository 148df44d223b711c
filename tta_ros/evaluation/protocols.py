"""The order in which a data set is played."""

import random
import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tta_ros.config import Protocol, split_list
from tta_ros.errors import DataError, SettingError, unknown
from tta_ros.frames.corruptions import check_corruption, corrupt
from tta_ros.frames.datasets import Sample, read_sample, sound_pairs

BURSTS = {"switching": 5, "mixed": 1}  # frames between changes of condition


class EvalSample(NamedTuple):
    round: int
    condition: str
    sample: Sample
    corruption: str = ""
    severity: int = 0

    def read(self, class_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        rgb, label = read_sample(self.sample, class_count)
        if self.corruption:
            noise = zlib.crc32((self.sample.image.name + self.corruption).encode(errors="replace"), seed)
            rgb = corrupt(rgb, self.corruption, self.severity, noise)
        return rgb, label


def scorable(
    dataset: Mapping[str, Sequence[Sample]], protocol: Protocol, class_count: int
) -> tuple[dict[str, list[Sample]], list[str]]:
    """The sound pairs of the conditions that are asked for, and a line about each thing that is left out."""
    asked = dict.fromkeys(_parse(name, dataset)[0] for name in split_list(protocol.conditions) or dataset)
    kept = {}
    skipped: list[str] = []
    for name in asked:
        labelled = [sample for sample in dataset[name] if sample.label]
        if bare := len(dataset[name]) - len(labelled):
            skipped.append(f"{name}: {bare} of its {len(dataset[name])} frames have no label")
        pairs = sound_pairs(labelled, partial(read_sample, class_count=class_count), skipped)
        kept[name] = [sample for sample, _ in pairs]
    return kept, skipped


def plan(dataset: Mapping[str, Sequence[Sample]], protocol: Protocol, seed: int) -> list[EvalSample]:
    labelled = {name: kept for name, samples in dataset.items() if (kept := [s for s in samples if s.label])}
    if not labelled:
        raise DataError("no image has a label: try another --split, or see the layouts in docs/recordings.md")
    conditions = [(name, *_parse(name, labelled)) for name in split_list(protocol.conditions) or labelled]
    if protocol.protocol == "gradual" and not any(corruption for _, _, corruption, _ in conditions):
        raise SettingError("the gradual protocol needs a corruption, as in --conditions day:fog:5")
    played: list[EvalSample] = []
    for round_ in range(protocol.rounds):
        bursts = []
        for name, folder, corruption, severity in conditions:
            samples = labelled[folder][round_ % min(protocol.stride, len(labelled[folder])) :: protocol.stride]
            levels = [*range(1, severity), *range(severity, 0, -1)] if protocol.protocol == "gradual" else []
            run = [
                EvalSample(
                    round_, name, sample, corruption, levels[i * len(levels) // len(samples)] if levels else severity
                )
                for i, sample in enumerate(samples)
            ]
            length = BURSTS.get(protocol.protocol, len(run))
            bursts += [run[start : start + length] for start in range(0, len(run), length)]
        if protocol.protocol in BURSTS:
            random.Random(round_ + 1000 * seed).shuffle(bursts)
        played += (item for burst in bursts for item in burst)
    return played


def _parse(name: str, folders: Mapping[str, object]) -> tuple[str, str, int]:
    folder, *corruption = [name] if name in folders else name.split(":")
    if folder not in folders:
        raise SettingError(unknown("labelled condition", folder, folders))
    if not corruption:
        return folder, "", 0
    if len(corruption) != 2 or corruption[1] not in tuple("12345"):
        raise SettingError(f"a corrupted condition is FOLDER:CORRUPTION:SEVERITY, from 1 to 5, not '{name}'")
    check_corruption(corruption[0])
    return folder, corruption[0], int(corruption[1])
