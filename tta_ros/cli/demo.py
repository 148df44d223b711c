"""tta-ros demo"""

from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click

from tta_ros.cli import options
from tta_ros.config import Settings
from tta_ros.files import refuse_existing
from tta_ros.progress import progress
from tta_ros.tables import format_table

VIDEO_RATE = 8


@click.command()
@click.option("--out", type=options.FILE, default="demo/demo.mp4", show_default=True, help="The video to write.")
@click.option("--frames", type=click.IntRange(1, 1000), default=12, show_default=True, help="In each condition.")
@options.overwrite
@options.flags(Settings, "method", "device", "teacher")
def demo(out: Path, frames: int, overwrite: bool, **settings: Any) -> None:
    """Play a simulated drive through two real nodes, frozen and adapting."""
    from tta_ros.ros.main import require_ros
    from tta_ros.ros.transport import isolate

    Settings.of(settings)
    refuse_existing(out, overwrite)
    require_ros()
    isolate()
    import numpy as np

    from tta_ros.classes import Classes
    from tta_ros.evaluation.metrics import confusion, mean, mean_iou
    from tta_ros.frames.drawing import caption, overlay
    from tta_ros.frames.simulation import WEATHER, simulate
    from tta_ros.frames.videos import VideoWriter
    from tta_ros.ros.client import Client, node_process

    classes, methods = Classes.unnamed(19), {"frozen": "frozen", "adapted": settings["method"]}
    counts: dict[str, dict[str, Any]] = {role: defaultdict(int) for role in methods}
    names: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    with ExitStack() as stack:
        clients = {}
        for role, method in methods.items():
            quiet = ("--log-level", "error") if role == "frozen" else ()  # or everything would be said twice
            # This camera waits for each mask, which would leave a learner in the background no time.
            parameters = {**settings, "method": method, "stale_after": 600, "background": False}
            node = node_process("-r", f"__ns:=/{role}", *quiet, **parameters)
            clients[role] = stack.enter_context(Client(f"/{role}", stack.enter_context(node)))
        for client in clients.values():
            client.connect()
        teacher = clients["adapted"].diagnosis()["teacher"]
        video = stack.enter_context(closing(VideoWriter(out, VIDEO_RATE)))
        for second, (condition, rgb, label) in enumerate(progress(simulate(length=frames), frames * len(WEATHER)), 1):
            panels = [caption(rgb.copy(), f"camera: {condition}")]
            for role, client in clients.items():
                mask, facts = client.segment(rgb, second)
                counts[role][condition] += confusion(label, mask, len(classes))
                said = facts["name"], ": ".join(filter(None, (facts["status"], facts["reason"])))
                panels.append(overlay(rgb, mask, classes, role if role == "frozen" else " - ".join(said)))
            names[condition][said] += 1
            video.write(np.hstack(panels))
    scores = {condition: [mean_iou(counts[role][condition]) for role in methods] for condition in WEATHER}
    scores["mean"] = [mean(column) for column in zip(*scores.values(), strict=True)]
    rows = [
        [
            condition,
            f"{frozen:.1f}",
            f"{adapted:.1f}",
            f"{adapted - frozen:+.1f}",
            *max(seen, key=seen.__getitem__, default=("", "")),
        ]
        for condition, (frozen, adapted) in scores.items()
        for seen in [names[condition]]
    ]
    heading = ["simulated condition", "frozen mIoU", "adapted mIoU", "change", "named", "trust"]
    click.echo(format_table([heading, *rows]))
    click.echo(f"Teacher: {teacher}\nVideo: {out}")
