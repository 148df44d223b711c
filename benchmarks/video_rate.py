"""Time `auto` through Python on a recording of one condition, as it learns and once it has settled.

It plays the first 16 s. Settling can take many minutes of driving, so after 10 s the domain is marked so.
"""

import argparse
import itertools
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path

import cv2

from tta_ros import Segmenter
from tta_ros.adaptation.auto.constants import LONG_MEMORY
from tta_ros.adaptation.auto.learner import is_settled
from tta_ros.config import NEW_MODELS, parse_size
from tta_ros.evaluation.full_size import write_random_model
from tta_ros.evaluation.plain import plain_version
from tta_ros.frames.sources import open_recording, readable
from tta_ros.tables import format_table

SECONDS = 16


def rate_of(model, frames, stamps):
    started = time.perf_counter()
    for rgb, stamp in zip(frames, stamps, strict=False):
        model.predict(rgb, stamp=stamp)
        model.learn()
    if model.device.type == "cuda":
        import torch  # after tta_ros, which sets how its threads wait

        torch.cuda.synchronize()
    return len(frames) / (time.perf_counter() - started)


def warm_rate_of(model, frames, stamps):
    rate_of(model, frames[:2], stamps)
    return rate_of(model, frames[2:], stamps)


def compare(auto, frames, rate):
    second, stamps, on_gpu = round(rate), itertools.count(1, 1 / rate), auto.device.type == "cuda"
    auto.warm_up(size := frames[0].shape[1::-1], compiled=True)
    if on_gpu:  # which builds each pass of the teacher and the learner on first use
        rate_of(auto, frames[: 5 * second], stamps)
        auto.reset()
    rates = {"auto, the first 2 s": warm_rate_of(auto, frames[: 2 * second], stamps)}
    rates["auto, the next 8 s"] = rate_of(auto, frames[2 * second : 10 * second], stamps)
    for state in auto.adapter.store.states.values():
        state.best_trial = state.trials - LONG_MEMORY
    rates["auto, settled"] = rate_of(auto, frames[10 * second :], stamps)
    frozen = Segmenter(**asdict(replace(auto.settings, method="frozen", compile="off")))
    rates["frozen"] = warm_rate_of(frozen, frames[: 2 * second], stamps)
    yardsticks = {"PyTorch": ("frozen", "plain")} if on_gpu else {"OpenVINO": ("frozen", "openvino")}
    for name, (method, engine) in (yardsticks := yardsticks | {"TENT": ("tent", "plain")}).items():
        plain = plain_version(replace(auto.settings, method=method), engine, size)
        rates[name] = warm_rate_of(plain, frames[:second], stamps)
    rows = [
        [name, f"{rate:.1f}", *(f"{rate / rates[other]:.2f}" for other in yardsticks)] for name, rate in rates.items()
    ]
    print(format_table([["", "fps", *(f"x {name}" for name in yardsticks)], *rows]))
    stayed = all(map(is_settled, auto.adapter.store.states.values()))
    print(f"Teacher: {auto.adapter.teacher_status}. Back end: {auto.backends['network']}.")
    if not stayed:
        print("Learning began again in the settled part.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recording", type=Path)
    parser.add_argument("model", help=f"these get random weights: {', '.join(NEW_MODELS)}")
    parser.add_argument("--size", type=parse_size, default="640x480", help="of the camera (default: %(default)s)")
    parser.add_argument("--compile", choices=("on", "off"), default="off", help="for auto")
    parser.add_argument("--precision", default="auto", help="ours and OpenVINO's; plain PyTorch keeps float32")
    args = parser.parse_args()
    recording = open_recording(args.recording)
    count = SECONDS * round(recording.rate)
    frames = [cv2.resize(rgb, args.size) for rgb in itertools.islice(readable(recording.frames), count)]
    if len(frames) < count:
        parser.error(f"the recording must last {SECONDS} s")
    with tempfile.TemporaryDirectory() as scratch:
        if is_new := args.model in NEW_MODELS and not Path(args.model).exists():
            write_random_model(args.model, Path(scratch))
        auto = Segmenter(scratch if is_new else args.model, compile=args.compile, precision=args.precision)
        compare(auto, frames, recording.rate)


if __name__ == "__main__":
    main()
