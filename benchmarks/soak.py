"""Send many small frames through a real node, with changing conditions and faults. Fails if anything drifts.

python benchmarks/soak.py [FRAMES]
"""

import itertools
import re
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from transformers import SegformerConfig, SegformerForSemanticSegmentation

from tta_ros.calibration import calibrate
from tta_ros.evaluation.metrics import confusion, mean_iou
from tta_ros.frames.simulation import WEATHER, simulate
from tta_ros.models.card import Card
from tta_ros.models.loading import load_network
from tta_ros.progress import progress
from tta_ros.ros.transport import isolate
from tta_ros.tables import format_table

SIZE = (96, 64)
BURST = 200  # frames of one condition
PARTS = 10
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


def inject(client, lap, rgb):
    """After each lap: a bad message, a blinded camera, and a frame of another size."""
    from tta_ros.ros.messages import image_message

    message = image_message(rgb, client.header())
    for name, value in FAULTS[lap % len(FAULTS)].items():
        setattr(message, name, value)
    client.camera.publish(message)
    for _ in range(5):
        client.segment(np.full_like(rgb, 255 * (lap % 2)))
    client.segment(cv2.resize(rgb, (40 + lap % 50, 40)))


def main(frames):
    isolate()
    from tta_ros.ros.client import Client, node_process

    drive = [small(frame) for frame in simulate(list(WEATHER), BURST, METRES_A_FRAME)]
    stamps = itertools.count(1, 1 / 30)
    laps, rows, numbers = max(1, frames // len(drive) // PARTS), [], itertools.count()
    with (
        tempfile.TemporaryDirectory() as scratch,
        node_process(
            "-r", "__ns:=/soak", state_file=f"{scratch}/state", save_period=5, **train_tiny_model(scratch)
        ) as process,
        Client("/soak", process) as client,
    ):
        client.connect()
        for part in progress(range(1, PARTS + 1), PARTS, "part"):
            counts, latencies, domains = 0, [], set()
            for lap in itertools.islice(numbers, laps):
                for rgb, label in drive:
                    sent = time.perf_counter()
                    mask, domain = client.segment(rgb, next(stamps))
                    latencies.append(1000 * (time.perf_counter() - sent))
                    counts += confusion(label, mask, 19)
                    domains.add(domain["id"])
                inject(client, lap, rgb)
            memory = int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1000
            figures = (*np.percentile(latencies, [50, 99]), memory, mean_iou(counts))
            rows.append([part * laps * len(drive), *(round(float(x), 1) for x in figures), len(domains)])
    print(format_table([["frames", "p50 ms", "p99 ms", "memory MB", "mIoU", "domains"], *rows]))
    (_, p50, _, memory, accuracy, _), last = rows[0], rows[-1]
    return last[1] < 1.25 * p50 and last[3] < 1.1 * memory and last[4] > accuracy - 0.5


if __name__ == "__main__":
    sys.exit(0 if main(int(sys.argv[1]) if sys.argv[1:] else 100_000) else "The last part is worse than the first.")
