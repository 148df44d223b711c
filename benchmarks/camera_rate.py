"""Does learning cost the camera any frames? Plays a clip, darkened halfway, through a real node, frozen and then auto.

python benchmarks/camera_rate.py CLIP_FOLDER MODEL [RATE] [LAPS]
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

from tta_ros.evaluation.metrics import confusion, mean_iou
from tta_ros.frames.datasets import open_samples, read_sample
from tta_ros.ros.transport import isolate
from tta_ros.tables import format_table

SCORED = 20  # of the last dark frames, sent again once the clip is over and learning is off


def darken(rgb, random):
    return (90 * (rgb / 255) ** 1.8 * (1.2, 1.0, 0.7) + random.normal(0, 4, rgb.shape)).clip(0, 255).astype(np.uint8)


def play(model, method, rate, frames, scored):
    from std_srvs.srv import SetBool

    from tta_ros.ros.client import Client, node_process

    node = node_process("-r", "__ns:=/rate", log=subprocess.DEVNULL, model=model, method=method, input_size="320x240")
    with node as process, Client("/rate", process) as client:
        switch = client.node.create_client(SetBool, "segmentation/set_adaptation")
        client.connect()
        client.diagnosis()
        client.segment(frames[0])
        latencies = [1000 * latency for _, latency in client.stream(frames, rate)]
        client.wait(switch.call_async(SetBool.Request(data=False)).done)
        keys = client.diagnosis()
        counts = sum(confusion(label, client.segment(rgb)[0], 19) for rgb, label in scored)
    timing = (f"{len(latencies) / len(frames):.1%}", *(f"{ms:.0f}" for ms in np.percentile(latencies, [50, 99])))
    return [method, *timing, keys["steps"], keys["backend"], keys["teacher"][:20], f"{mean_iou(counts, 2e-4):.1f}"]


def main(folder, model, rate=15, laps=1):
    isolate()
    clear, random = [read_sample(sample, 19) for sample in open_samples([Path(folder)])], np.random.default_rng(0)
    dark = [(darken(rgb, random), label) for rgb, label in clear]
    order = [index for lap in range(int(laps)) for index in range(len(clear))[:: -1 if lap % 2 else 1]]
    pairs = [(clear if place < len(order) / 2 else dark)[index] for place, index in enumerate(order)]
    frames = [rgb for rgb, _ in pairs]
    rows = [play(model, method, float(rate), frames, pairs[-SCORED:]) for method in ("frozen", "auto")]
    print(format_table([["method", "served", "p50 ms", "p99 ms", "steps", "back end", "teacher", "dark mIoU"], *rows]))


if __name__ == "__main__":
    main(*sys.argv[1:])
