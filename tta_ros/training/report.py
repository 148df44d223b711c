"""What training changed, class by class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tta_ros.evaluation.metrics import class_iou, confusion, mean
from tta_ros.segmenter import Segmenter
from tta_ros.tables import format_table
from tta_ros.training.data import Frames, Labelled

SAMPLE = 200  # frames of the training data
UNSURE, SCARCE = 0.5, 0.5  # a hard class's mean confidence, or its share against the source's
Rows = dict[str, dict[str, Any]]  # each class's figures


def movement(models: Sequence[Segmenter], frames: Frames, source_shares: np.ndarray | None) -> Rows:
    """From the model before to the one after, without labels. All figures are percentages."""
    count = len(models[0].classes)
    pairs, certainty = np.zeros((count, count)), np.zeros((2, count))
    for rgb, _ in frames.spread(SAMPLE):
        results = [model(rgb) for model in models]
        pairs += confusion(results[0].mask, results[1].mask, count)
        certainty += [np.bincount(result.mask.ravel(), result.confidence.ravel() / 255, count) for result in results]
    pixels = np.stack([pairs.sum(1), pairs.sum(0)])
    shares, confidence, overlap = pixels / pairs.sum(), certainty / pixels.clip(1), class_iou(pairs)
    columns = {"share before": 100 * shares[0], "share after": 100 * shares[1]}
    columns |= {"confidence before": 100 * confidence[0], "confidence after": 100 * confidence[1]}
    hard = (confidence[0] < UNSURE) & (pixels[0] > 0)
    if source_shares is not None:
        columns = {"source share": 100 * source_shares, **columns}
        hard |= shares[0] < SCARCE * source_shares
    return {
        name: {
            **{key: float(values[c]) for key, values in columns.items()},
            "overlap": overlap.get(c),
            "hard": bool(hard[c]),
        }
        for c, name in enumerate(models[0].classes.names)
    }


def accuracy(models: Sequence[Segmenter], data: Labelled, limit: int) -> Rows:
    """IoU before and after, for the classes that the labels hold."""
    counts = np.zeros((2, data.class_count, data.class_count))
    for rgb, label in data.spread(limit):
        counts += [confusion(label, data.as_label(model(rgb).mask), data.class_count) for model in models]
    before, after = (class_iou(each) for each in counts)
    scores = {name: (before[c], after[c]) for c, name in data.names(models[0].classes).items() if c in before}
    scores["mIoU"] = mean(old for old, _ in scores.values()), mean(new for _, new in scores.values())
    return {name: {"IoU before": old, "IoU after": new, "change": new - old} for name, (old, new) in scores.items()}


def as_text(sections: Mapping[str, Rows]) -> str:
    def cell(value: float | bool | None) -> str:
        return f"{value:.2f}" if isinstance(value, float) else "yes" if value else ""

    def lines(rows: Rows) -> list[list[str]]:
        heading = ["class", *(key.replace(" ", "\n") for key in next(iter(rows.values())))]
        return [heading, *([name, *map(cell, row.values())] for name, row in rows.items())]

    return "\n".join(f"{title}\n\n{format_table(lines(rows))}\n" for title, rows in sections.items())
