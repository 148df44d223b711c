"""Segmenting a recording into a folder."""

import csv
import logging
import math
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from tta_ros.classes import IGNORE, Classes
from tta_ros.errors import DataError, FrameError
from tta_ros.frames.drawing import overlay
from tta_ros.frames.overlap import in_background, read_ahead
from tta_ros.frames.sources import Frame
from tta_ros.frames.videos import VideoWriter
from tta_ros.run_folder import COLUMNS, TABLE, VIDEO, as_text, write_mask
from tta_ros.segmenter import Result, Segmenter

VIDEO_SIDE = 1280  # at most: encoding 1080p takes longer than a GPU's mask
Row = dict[str, object]


def segment_recording(segmenter: Segmenter, frames: Iterable[Frame], rate: float, out: Path) -> tuple[int, int]:
    """Write masks, a table and a video. Returns how many frames were segmented, and how many were bad."""
    video, table = VideoWriter(out / VIDEO, rate), out / TABLE

    def write(frame: Frame, rgb: np.ndarray | FrameError, result: Result | None) -> tuple[Row, np.ndarray | None]:
        row = {"frame": as_text(frame.name), "stamp_ns": frame.stamp_ns}
        if isinstance(rgb, FrameError) or result is None:
            logging.getLogger("tta_ros").warning("Skipped frame %s: %s", frame.name, rgb)
            return {**row, "error": as_text(str(rgb))}, None
        write_mask(out, frame.name, result.mask)
        seen = result.confidence[::4, ::4][result.mask[::4, ::4] != IGNORE]
        figures = {"distance": f"{result.distance:.5f}", "confidence": f"{seen.sum() / max(1, seen.size) / 255:.3f}"}
        domain = {"domain": result.domain, "domain_name": as_text(result.domain_name)}
        quality = {"condition": as_text(result.condition), "status": result.status, "reason": result.reason}
        figures["expected_error"] = "" if math.isnan(result.expected_error) else f"{result.expected_error:.3f}"
        return {**row, **domain, **figures, **quality}, _preview(rgb, result, segmenter.classes)

    def film(row: Row, picture: np.ndarray | None) -> Row:
        if picture is not None:
            video.write(picture)
        return row

    decoded = in_background(lambda frame: (frame, frame.try_read()), read_ahead(frames), threads=2)
    segmented = (
        (frame, rgb, None if isinstance(rgb, FrameError) else segmenter(rgb, stamp=(frame.stamp_ns or 0) / 1e9))
        for frame, rgb in decoded
    )
    done = skipped = 0
    out.mkdir(parents=True, exist_ok=True)
    with closing(video), table.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        written = in_background(lambda item: write(*item), segmented, threads=2)
        for row in in_background(lambda item: film(*item), written):
            writer.writerow(row)
            done, skipped = done + ("error" not in row), skipped + ("error" in row)
    if not done:
        raise DataError("no frame could be read")
    return done, skipped


def _preview(rgb: np.ndarray, result: Result, classes: Classes) -> np.ndarray:
    shrink = -(-max(rgb.shape) // VIDEO_SIDE)
    size = (max(1, rgb.shape[1] // shrink), max(1, rgb.shape[0] // shrink))
    mask = cv2.resize(result.mask, size, interpolation=cv2.INTER_NEAREST)
    return overlay(cv2.resize(rgb, size), mask, classes, result.caption)
