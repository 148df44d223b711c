"""tta-ros fit-names"""

import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from tta_ros.cli import options
from tta_ros.config import Settings
from tta_ros.errors import DataError
from tta_ros.files import refuse_existing
from tta_ros.progress import progress

SCENES = 100
T = TypeVar("T")


@click.command("fit-names")
@click.argument("data", type=options.FOLDER)
@click.option("--profile", type=options.FILE, help="Your profile, to add the names to.")
@click.option("--out", type=options.FILE, help="Or a file to write them to, as the shipped names were.")
@click.option("--frames", type=click.IntRange(1), default=200, show_default=True, help="At most, of each condition.")
@click.option(
    "--draw-into",
    type=options.FOLDER,
    multiple=True,
    help=f"Clear frames with Cityscapes' labels. Weather is drawn into {SCENES} of them, for the shipped words.",
)
@options.split
@options.overwrite
@options.flags(Settings, "device", "teacher", "bit_depth", "seed")
def fit_names(
    data: Path,
    profile: Path | None,
    out: Path | None,
    frames: int,
    draw_into: tuple[Path, ...],
    split: str,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Teach the teacher your own words for conditions.

    DATA has a folder of frames for each condition, named as its domains should be. Include the clear one.
    """
    from tta_ros.classes import CITYSCAPES
    from tta_ros.frames.datasets import open_dataset, open_samples, read_sample
    from tta_ros.frames.folders import read_image
    from tta_ros.frames.sources import Frame, readable
    from tta_ros.storage import Stored

    checked, target = Settings.of(settings), profile or out
    if target is None or (profile and out):
        raise click.UsageError("give either --profile or --out")
    if checked.teacher == "off":
        raise click.UsageError("names need a teacher")
    if out:
        refuse_existing(out, overwrite)
    elif "namer" in Stored.read(target, "profile").facts and not overwrite:
        raise DataError(f"{profile} has names already: pass --overwrite to replace them")
    conditions, scenes = open_dataset(data, split), [_spread(open_samples([root]), SCENES) for root in draw_into]
    if len(conditions) < 2 and not scenes:
        raise DataError(f"{data} needs a folder for each condition, and two or more of them")
    import numpy as np
    import torch

    from tta_ros.inference.device import choose_device
    from tta_ros.inference.heap import keep_freed_memory
    from tta_ros.teacher import name_fitting
    from tta_ros.teacher.namer import KIND, SHIPPED, Namer
    from tta_ros.teacher.teacher import load_backbone

    keep_freed_memory()
    backbone = load_backbone(checked.teacher, choose_device(checked.device), torch.float32)
    shots, count = [], name_fitting.SHOTS_A_SCENE * sum(map(len, scenes))
    for word, samples in conditions.items():
        chosen = [Frame("", None, partial(read_image, s.image, checked.bit_depth)) for s in _spread(samples, frames)]
        shots.append(name_fitting.real_frames(word, readable(chosen), np.random.default_rng(checked.seed)))
        count += len(chosen)
    for samples in scenes:
        pairs = (read_sample(sample, len(CITYSCAPES)) for sample in samples)
        shots.append(name_fitting.drawn_frames(pairs, np.random.default_rng(checked.seed)))
    namer = name_fitting.fit_namer(backbone, progress(itertools.chain(*shots), count))
    namer = name_fitting.with_wet_lens(namer, Namer.found_in(Stored.read(SHIPPED, KIND)))
    stored = Stored.read(profile, "profile") if profile else Stored(KIND, namer.backbone, {}, {})
    namer.added_to(stored).write(target)
    click.echo(f"Wrote {target}, with the names {', '.join(namer.conditions)}.")


def _spread(items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]
