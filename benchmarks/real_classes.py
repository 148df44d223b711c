"""DualTeacher's own setting: train without some classes, then add them from 1% and 5% of the labels.

    python benchmarks/real_classes.py TRAIN_FOLDER TEST_FOLDER OUT

The folders have Cityscapes' train ids. The first model starts from ImageNet, and never sees the held-back classes.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from tta_ros.classes import CITYSCAPES, IGNORE
from tta_ros.frames.datasets import open_samples, read_sample
from tta_ros.frames.folders import write_png
from tta_ros.tables import format_table

NEW = ["car", "sidewalk"]
OLD = [name for name in CITYSCAPES if name not in NEW]
SIZE = ["--input-size", "128x80"]


def copy(samples, folder, classes):
    """With ids in the order of `classes`, and the rest ignored."""
    ids = np.full(256, IGNORE, np.uint8)
    ids[[list(CITYSCAPES).index(name) for name in classes]] = range(len(classes))
    for index, sample in enumerate(samples):
        rgb, label = read_sample(sample, len(CITYSCAPES))
        write_png(folder / f"images/{index}.png", rgb)
        write_png(folder / f"labels/{index}.png", ids[label])
    return folder


def tta_ros(*arguments, out):
    if not (out / "report.json").exists():
        command = [sys.executable, "-m", "tta_ros", *arguments, *SIZE, "--out", out]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return list(json.loads((out / "report.json").read_text())["results"].values())[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("train", "test", "out"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    train, out = open_samples([args.train]), args.out
    known, test = copy(train, out / "known", OLD), copy(open_samples([args.test]), out / "test", OLD + NEW)
    start = ["--new", "deeplabv3plus-r18", "--encoder", "timm/resnet18.a1_in1k", "--classes", ",".join(OLD)]
    tta_ros("train", known, *start, "--batch", "16", "--learning-rate", "1.5e-3", out=out / "first")
    unlabelled = ["--unlabelled", known / "images", "--frames", str(len(train))]
    ways = {"fine-tuning": ["--no-old-teacher"], "distillation": [], "DualTeacher": unlabelled}
    rows = [["", "labels", *NEW, "old classes before", "after"]]
    for percent in (1, 5):
        few = copy(train[:: 100 // percent], out / f"{percent}%", OLD + NEW)
        given = ["--model", out / "first", "--classes", ",".join(NEW), "--labelled", few, "--validate", test]
        for way, flags in ways.items():
            scores = tta_ros("add-classes", *given, *flags, out=out / f"{way} {percent}%")
            old = [np.mean([scores[n][f"IoU {when}"] for n in OLD if n in scores]) for when in ("before", "after")]
            figures = [*(scores[name]["IoU after"] for name in NEW), *old]
            rows.append([way, f"{percent}%", *(f"{value:.1f}" for value in figures)])
    print(format_table(rows))


if __name__ == "__main__":
    main()
