"""tta-ros demo"""

import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click

from tta_ros.cli import options
from tta_ros.config import Settings
from tta_ros.errors import TtaError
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

    checked = Settings.of(settings)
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
        clients, scratch = {}, stack.enter_context(tempfile.TemporaryDirectory())
        profile = _profile_with_names(checked, Path(scratch, "profile"))
        for role, method in methods.items():
            quiet = ("--log-level", "error") if role == "frozen" else ()  # or everything would be said twice
            # This camera waits for each mask, which would leave a learner in the background no time.
            parameters = {**settings, "method": method, "profile": profile, "stale_after": 600, "background": False}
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
    if profile:
        click.echo("The names were fitted on another stretch of this drawn street, as `tta-ros fit-names` would.")
    click.echo(f"Teacher: {teacher}\nVideo: {out}")


def _profile_with_names(settings: Settings, path: Path) -> str:
    """The shipped names are for photographs, and take a drawing for snow. Without a teacher there is no need."""
    import numpy as np
    import torch

    from tta_ros.adaptation.setup import uses_teacher
    from tta_ros.frames.simulation import simulate
    from tta_ros.models.loading import STARTER
    from tta_ros.storage import Stored
    from tta_ros.teacher.name_fitting import fit_namer, real_frames
    from tta_ros.teacher.teacher import load_backbone

    if settings.teacher == "off" or not uses_teacher(settings.method):
        return ""
    try:
        backbone = load_backbone(settings.teacher, torch.device("cpu"), torch.float32)
    except TtaError:  # the node will say why
        return ""
    random, elsewhere = np.random.default_rng(0), simulate(length=6, stride=37, start=9000)
    namer = fit_namer(backbone, (shot for f in elsewhere for shot in real_frames(f.condition, [f.rgb], random)))
    namer.added_to(Stored.read(STARTER / "profile.safetensors", "profile")).write(path)
    return str(path)
