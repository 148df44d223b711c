"""Send many small frames through a real node, with changing conditions and faults. Fails if anything drifts."""

import itertools
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click
import cv2
import numpy as np
import torch
from transformers import SegformerConfig, SegformerForSemanticSegmentation

from tta_ros.calibration import calibrate
from tta_ros.cli import options
from tta_ros.config import Settings
from tta_ros.evaluation.metrics import confusion, mean_iou
from tta_ros.frames.simulation import WEATHER, simulate
from tta_ros.models.card import Card
from tta_ros.models.loading import load_network
from tta_ros.progress import progress
from tta_ros.ros.transport import isolate
from tta_ros.tables import format_table

SIZE = (96, 64)
BURST = 200  # frames of one condition
PARTS, SETTLING_PARTS = 10, 3
MAX_RISE = 1.1  # of the lowest memory
MAX_LEAK = 50  # bytes a frame: 130 MB a day at 30 Hz
METRES_A_FRAME = 0.45
TINY = {
    "num_labels": 19,
    "num_encoder_blocks": 2,
    "hidden_sizes": [16, 32],
    "depths": [1, 1],
    "sr_ratios": [4, 1],
    "decoder_hidden_size": 32,
}
FAULTS = ({"encoding": "yuv9"}, {"width": 0}, {"height": 10**6}, {"step": 10**6})


class Part(NamedTuple):
    frames: int  # so far
    p50_ms: float
    p99_ms: float
    memory_mb: float  # the mean, since it rises between two trims of the heap
    miou: float
    domains: int


def small(frame):
    label = cv2.resize(frame.label, SIZE, interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.resize(frame.rgb, SIZE, interpolation=cv2.INTER_AREA), label


def train_tiny_model(folder):
    """On the clear street, with its profile. Small, so that the run tests the node and not the processor."""
    torch.manual_seed(0)
    clear = [small(frame) for frame in simulate(["clear"], 64, stride=7, start=9000)]
    pixels, labels = (torch.tensor(np.array(part)) for part in zip(*clear, strict=True))
    images = ((pixels / 255 - torch.tensor(Card.mean)) / torch.tensor(Card.std)).permute(0, 3, 1, 2)
    model = SegformerForSemanticSegmentation(SegformerConfig(**TINY)).train()
    optimiser = torch.optim.AdamW(model.parameters(), 5e-3)
    for batch in torch.randint(len(clear), (300, 8)):
        optimiser.zero_grad()
        model(images[batch], labels[batch].long()).loss.backward()
        optimiser.step()
    model.save_pretrained(folder)
    network, _ = load_network(folder)
    calibrate(network, (rgb for rgb, _ in clear)).save(Path(folder, "clear"), network)
    return {"model": folder, "profile": f"{folder}/clear"}


def inject(client, lap, rgb, stamps):
    """After each lap: a bad message, a blinded camera, and a frame of another size."""
    from tta_ros.ros.messages import image_message

    message = image_message(rgb, client.header(next(stamps)))
    for name, value in FAULTS[lap % len(FAULTS)].items():
        setattr(message, name, value)
    client.camera.publish(message)
    for _ in range(5):
        client.segment(np.full_like(rgb, 255 * (lap % 2)), next(stamps))
    client.segment(cv2.resize(rgb, (40 + 7 * lap % 50, 40)), next(stamps))


def resident_mb(process):
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1000


def verdict(parts):
    """What has drifted. The first parts set no standard for memory or time: starting up costs more of both."""
    first, last, faults = parts[0], parts[-1], []
    lowest = min(part.memory_mb for part in parts)
    if last.memory_mb > MAX_RISE * lowest:
        faults.append(f"memory rose from {lowest:.0f} to {last.memory_mb:.0f} MB")
    # A single step, as when a buffer is first used, is no leak.
    pairs = itertools.combinations(parts[SETTLING_PARTS:], 2)
    slope = statistics.median((b.memory_mb - a.memory_mb) / (b.frames - a.frames) for a, b in pairs)
    rises = sum(b.memory_mb > a.memory_mb for a, b in itertools.pairwise(parts[SETTLING_PARTS:]))
    if 1e6 * slope > MAX_LEAK and rises > 1:
        faults.append(f"memory grows steadily, by {1e6 * slope:.0f} bytes a frame")
    usual = statistics.median(part.p50_ms for part in parts[: len(parts) // 2])
    if last.p50_ms > 1.25 * usual:
        faults.append(f"the round trip rose from {usual:.1f} to {last.p50_ms:.1f} ms")
    if last.miou < first.miou - 0.5:
        faults.append(f"mIoU fell from {first.miou:.1f} to {last.miou:.1f}")
    return faults


def soak(frames, teacher):
    """Returns the faults."""
    isolate()
    from tta_ros.ros.client import Client, node_process

    drive = [small(frame) for frame in simulate(list(WEATHER), BURST, METRES_A_FRAME)]
    stamps = itertools.count(1, 1 / 30)
    laps, parts, numbers = max(1, frames // len(drive) // PARTS), [], itertools.count()
    with (
        tempfile.TemporaryDirectory() as scratch,
        node_process(
            "-r",
            "__ns:=/soak",
            state_file=f"{scratch}/state",
            save_period=5,
            teacher=teacher,
            **train_tiny_model(scratch),
        ) as process,
        Client("/soak", process) as client,
    ):
        client.connect()
        at_first = client.diagnosis()["teacher"]
        if at_first not in ("on", "off"):
            return [f"the teacher is {at_first}. To soak without one, pass --teacher off"]
        for part in progress(range(1, PARTS + 1), PARTS, "part"):
            counts, latencies, memory, domains = 0, [], [], set()
            for lap in itertools.islice(numbers, laps):
                for rgb, label in drive:
                    sent = time.perf_counter()
                    mask, domain = client.segment(rgb, next(stamps))
                    latencies.append(1000 * (time.perf_counter() - sent))
                    counts += confusion(label, mask, 19)
                    memory.append(resident_mb(process))
                    domains.add(domain["id"])
                inject(client, lap, rgb, stamps)
            figures = (*np.percentile(latencies, [50, 99]), np.mean(memory), mean_iou(counts))
            parts.append(Part(part * laps * len(drive), *(round(float(x), 1) for x in figures), len(domains)))
        status = client.diagnosis()
    print(format_table([["frames", "p50 ms", "p99 ms", "memory MB", "mIoU", "domains"], *map(list, parts)]))
    print(", ".join(f"{key}: {status[key]}" for key in ("backend", "teacher", "adaptation", "steps", "rollbacks")))
    kept_on = (status["teacher"], status["adaptation"]) == (at_first, "on")
    return verdict(parts) + ([] if kept_on else ["the teacher or the learner stopped"])


@click.command(help=__doc__)
@click.argument("frames", type=click.IntRange(1), default=100_000)
@options.flags(Settings, "teacher")
def main(frames, teacher):
    if faults := soak(frames, teacher):
        sys.exit(f"The soak failed: {'; '.join(faults)}.")


if __name__ == "__main__":
    main()
