"""Time `auto` through Python on a recording of one condition, as it learns and once it has settled.

    python benchmarks/video_rate.py RECORDING MODEL

It plays the first 16 s, at 640x480. Settling can take many minutes of driving, so after 10 s the domain is marked so.
"""

import argparse
import itertools
import time
from dataclasses import replace
from pathlib import Path

import cv2

from tta_ros import Segmenter
from tta_ros.adaptation.auto.constants import LONG_MEMORY
from tta_ros.adaptation.auto.learner import is_settled
from tta_ros.evaluation.plain import plain_version
from tta_ros.frames.sources import open_recording, readable
from tta_ros.tables import format_table

SIZE, SECONDS = (640, 480), 16


def rate_of(model, frames, stamps):
    started = time.perf_counter()
    for rgb, stamp in zip(frames, stamps, strict=False):
        model.predict(rgb, stamp=stamp)
        model.learn()
    return len(frames) / (time.perf_counter() - started)


def warm_rate_of(model, frames, stamps):
    rate_of(model, frames[:2], stamps)
    return rate_of(model, frames[2:], stamps)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recording", type=Path)
    parser.add_argument("model")
    args = parser.parse_args()
    recording = open_recording(args.recording)
    second, stamps = round(recording.rate), itertools.count(1, 1 / recording.rate)
    frames = [cv2.resize(rgb, SIZE) for rgb in itertools.islice(readable(recording.frames), SECONDS * second)]
    if len(frames) < SECONDS * second:
        parser.error(f"the recording must last {SECONDS} s")
    auto = Segmenter(args.model, device="cpu")
    rates = {"auto, the first 2 s": warm_rate_of(auto, frames[: 2 * second], stamps)}
    rates["auto, the next 8 s"] = rate_of(auto, frames[2 * second : 10 * second], stamps)
    for state in auto.adapter.store.states.values():
        state.best_trial = state.trials - LONG_MEMORY
    rates["auto, settled"] = rate_of(auto, frames[10 * second :], stamps)
    rates["frozen"] = warm_rate_of(Segmenter(args.model, "frozen", "cpu"), frames[: 2 * second], stamps)
    yardsticks = {"OpenVINO": ("frozen", "openvino"), "TENT": ("tent", "plain")}
    for name, (method, engine) in yardsticks.items():
        plain = plain_version(replace(auto.settings, method=method), engine, SIZE)
        rates[name] = warm_rate_of(plain, frames[:second], stamps)
    rows = [
        [name, f"{rate:.1f}", *(f"{rate / rates[other]:.2f}" for other in yardsticks)] for name, rate in rates.items()
    ]
    print(format_table([["", "fps", *(f"x {name}" for name in yardsticks)], *rows]))
    stayed = all(map(is_settled, auto.adapter.store.states.values()))
    print(f"Teacher: {auto.adapter.teacher_status}." + " Learning began again in the settled part." * (not stayed))


if __name__ == "__main__":
    main()
