"""Timing one case through one interface. Each runs in a fresh process, so start-up and memory are its own."""

import multiprocessing
import re
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

from tta_ros.config import Settings
from tta_ros.frames.folders import encode
from tta_ros.frames.simulation import simulate

if TYPE_CHECKING:
    from tta_ros.segmenter import Segmenter

ENGINES = ("openvino", "onnxruntime")
CONDITIONS = ("fog", "snow")
CAMERA_RATE = 30.0
METRES_A_FRAME = 0.45  # 50 km/h at the camera's rate
SETTLING_METRES = 3.0
Figures = dict[str, Any]
Stamped = list[tuple[np.ndarray, float]]


class Case(NamedTuple):
    interface: str  # plain, one of ENGINES, api, run or node
    settings: Settings
    size: tuple[int, int]
    frames: int
    settle: int  # untimed frames of each condition before the timed ones
    stills: bool = False  # the timed frames are unrelated
    cameras: int = 1


def measure(case: Case) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit({"run": _time_run, "node": _time_node}.get(case.interface, _time_calls), case).result()


def _drive(case: Case) -> tuple[Stamped, Stamped]:
    """The untimed frames, a second apart and at least one, and then the timed ones at the camera's rate."""
    settling = simulate(CONDITIONS, case.settle, SETTLING_METRES) if case.settle else simulate(CONDITIONS[:1], 1)
    timed = simulate(CONDITIONS, -(-case.frames // len(CONDITIONS)), SETTLING_METRES if case.stills else METRES_A_FRAME)
    untimed = [(cv2.resize(f.rgb, case.size), float(second)) for second, f in enumerate(settling, 1)]
    # No pause between the two: after one, a frame would count as a still.
    return untimed, [(cv2.resize(f.rgb, case.size), len(untimed) + i / CAMERA_RATE) for i, f in enumerate(timed, 1)]


def _time_calls(case: Case) -> Figures:
    """With several cameras, each sees the drive shifted sideways, and the rate counts the frames of all."""
    untimed, timed = _drive(case)
    shifts = {f"camera{index}": index * case.size[0] // case.cameras for index in range(case.cameras)}
    moments = [
        [(np.roll(rgb, shift, 1) if shift else rgb, name, stamp) for name, shift in shifts.items()]
        for rgb, stamp in untimed + timed
    ]
    frames_mb, started = _peak_mb(), time.perf_counter()
    import torch

    from tta_ros.evaluation.plain import plain_version
    from tta_ros.segmenter import Input, Segmenter

    ours = case.interface == "api"
    model = Segmenter(**asdict(case.settings)) if ours else plain_version(case.settings, case.interface, case.size)
    on_gpu, latencies, ends, steps = model.device.type == "cuda", list[float](), list[float](), []
    together = model if isinstance(model, Segmenter) and model.batches else None  # as the node would serve them
    for frames in moments:
        for batch in [frames] if together else [[frame] for frame in frames]:
            called = time.perf_counter()
            if together:
                together.predict_batch([Input(*frame) for frame in batch])
            else:
                model.predict(*batch[0])
            latencies += [time.perf_counter() - called] * len(batch)
            if len(latencies) == len(batch):
                startup = time.perf_counter() - started
            model.learn()
        if on_gpu:
            torch.cuda.synchronize(model.device)
        if not ends and isinstance(model, Segmenter):
            _get_ready(model, case.size, [frames[0] for frames in moments])
        ends.append(time.perf_counter())
        steps.append(model.steps)
    figures: Figures = {
        **_percentiles(latencies[len(untimed) * case.cameras :]),
        "rate_hz": len(timed) * case.cameras / (ends[-1] - ends[len(untimed) - 1]),
        "steps": steps[-1] - steps[len(untimed) - 1],
    }
    if case.interface in ENGINES:  # their memory and start-up would be mostly those of converting the model
        return figures | {"backend": case.interface}
    peak_mb = torch.cuda.max_memory_reserved(model.device) / 1e6 if on_gpu else _peak_mb() - frames_mb
    figures |= {"peak_mb": peak_mb, "startup_s": startup}
    return figures | (_in_use(model) if isinstance(model, Segmenter) else {"backend": "eager"})


def _get_ready(segmenter: "Segmenter", size: tuple[int, int], drive: list[tuple[np.ndarray, str, float]]) -> None:
    """A GPU builds each pass of the teacher and the learner on first use. That is start-up, so play it untimed."""
    segmenter.warm_up(size, compiled=True)
    if segmenter.device.type == "cuda" and segmenter.adapter.uses_teacher:
        for frame in drive:
            segmenter(*frame)
        segmenter.reset()
        segmenter(*drive[0])


def _in_use(segmenter: "Segmenter") -> Figures:
    backends = segmenter.backends
    return {"backend": backends["network"], "backends": backends, "teacher": segmenter.adapter.teacher_status}


def _time_run(case: Case) -> Figures:
    from tta_ros.frames.sources import open_recording
    from tta_ros.offline import segment_recording
    from tta_ros.segmenter import Segmenter

    (untimed, timed), segmenter = _drive(case), Segmenter(**asdict(case.settings))
    _get_ready(segmenter, case.size, [(rgb, "", stamp) for rgb, stamp in untimed + timed])
    for rgb, stamp in untimed:
        segmenter(rgb, stamp=stamp)
    with tempfile.TemporaryDirectory() as scratch:
        for index, (rgb, _) in enumerate(timed):
            Path(scratch, f"{index}.jpg").write_bytes(encode(rgb, ".jpg"))
        started = time.perf_counter()
        frames = open_recording(Path(scratch)).frames
        stamped = (frame._replace(stamp_ns=round(1e9 * stamp)) for frame, (_, stamp) in zip(frames, timed, strict=True))
        segment_recording(segmenter, stamped, CAMERA_RATE, Path(scratch, "out"))
        return {"rate_hz": len(timed) / (time.perf_counter() - started), **_in_use(segmenter)}


def _time_node(case: Case) -> Figures:
    """A camera that does not wait for answers. Latency runs from publishing a frame to receiving its mask."""
    from tta_ros.ros.client import Client, node_process
    from tta_ros.ros.transport import isolate

    isolate()
    (untimed, timed), started = _drive(case), time.perf_counter()
    node = node_process("-r", "__ns:=/bench", log=subprocess.DEVNULL, **asdict(case.settings))
    with node as process, Client("/bench", process) as client:
        client.connect()
        client.segment(*untimed[0])
        startup = time.perf_counter() - started
        client.diagnosis()
        for rgb, stamp in untimed[1:]:
            client.segment(rgb, stamp)
        time.sleep(1)  # for the last of their learning
        answers = client.stream((rgb for rgb, _ in timed), CAMERA_RATE)
        arrivals, latencies = zip(*answers, strict=True)
        status = client.diagnosis()
        return {
            **_percentiles(list(latencies)),
            "rate_hz": (len(answers) - 1) / max(arrivals[-1] - arrivals[0], 1e-9),
            "dropped": len(timed) - len(answers),
            "in_node_ms": float(status["latency_ms"]),
            "startup_s": startup,
            **{key: status[key] for key in ("backend", "teacher")},
        }


def _percentiles(seconds: list[float]) -> Figures:
    return {f"p{rank}_ms": float(1000 * np.percentile(seconds, rank)) for rank in (50, 99)}


def _peak_mb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000
