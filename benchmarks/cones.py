"""Data for `add-classes`: traffic cones, drawn onto the road in real frames.

    python benchmarks/cones.py TRAIN_FOLDER TEST_FOLDER OUT

It writes OUT/labelled (10 frames, with only the cones marked), OUT/unlabelled (200) and OUT/test (fully labelled).
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from tta_ros.frames.datasets import open_samples, read_sample
from tta_ros.frames.folders import write_png

ROAD, SIDEWALK, CONE = 0, 1, 19
LABELLED, UNLABELLED = 10, 200


def with_cones(rgb, label, random):
    """Up to three, larger when nearer, each in its own shade and under the frame's light."""
    rgb, label, ground = rgb.copy(), label.copy(), np.argwhere(np.isin(label, (ROAD, SIDEWALK)))
    feet = random.choice(ground, random.integers(1, 4)) if len(ground) else []
    for y, x in sorted(map(tuple, feet)):
        height = len(rgb) * max(0.06, 0.4 * (y / len(rgb) - 0.4)) * random.uniform(0.8, 1.2)
        outline = np.array([(x - 0.3 * height, y), (x + 0.3 * height, y), (x + 1, y - height), (x - 1, y - height)])
        cover = cv2.fillConvexPoly(np.zeros_like(label), outline.round().astype(np.int32), 255, cv2.LINE_AA) / 255
        level = (y - np.arange(len(rgb))[:, None, None]) / height
        paint = np.where((level > 0.4) & (level < 0.6), (230, 230, 225), (240, random.uniform(60, 130), 30))
        paint = paint * np.clip(rgb.mean() / 110, 0.4, 1) * random.uniform(0.6, 1) + random.normal(0, 5, rgb.shape)
        rgb = (rgb + cover[..., None] * (paint - rgb)).clip(0, 255).astype(np.uint8)
        label[cover > 0.5] = CONE
    return rgb, label


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("train", "test", "out"):
        parser.add_argument(name, type=Path)
    args, random = parser.parse_args(), np.random.default_rng(0)
    train = open_samples([args.train])
    train = [train[index] for index in random.permutation(len(train))]
    parts = {
        "labelled": train[:LABELLED],
        "unlabelled": train[LABELLED:][:UNLABELLED],
        "test": open_samples([args.test]),
    }
    for part, samples in parts.items():
        for index, sample in enumerate(samples):
            rgb, label = with_cones(*read_sample(sample, CONE), random)
            write_png(args.out / part / f"images/{index}.png", rgb)
            if part != "unlabelled":
                write_png(args.out / part / f"labels/{index}.png", label if part == "test" else label * (label == CONE))


if __name__ == "__main__":
    main()
