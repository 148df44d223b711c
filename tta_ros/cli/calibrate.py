"""tta-ros calibrate, and fit-head"""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tta_ros.cli import options
from tta_ros.config import Settings, parse_size
from tta_ros.errors import ModelError, SettingError
from tta_ros.files import refuse_existing
from tta_ros.progress import progress

if TYPE_CHECKING:
    import numpy as np

    from tta_ros.frames.datasets import Sample


@click.command()
@click.argument("data", type=options.PATH)
@click.option("--out", type=options.FILE, required=True, help="The profile to write.")
@click.option("--frames", type=click.IntRange(1), default=200, show_default=True, help="At most, evenly spread.")
@click.option(
    "--fit-head/--no-fit-head",
    default=None,
    help="Fit a head for the teacher into the profile.  [default: unless the model has Cityscapes' classes]",
)
@options.topic
@options.split
@options.overwrite
@options.flags(Settings, "model", "device", "input_size", "precision", "teacher", "ignore_mask", "bit_depth", "seed")
def calibrate(
    data: Path, out: Path, frames: int, fit_head: bool | None, topic: str, split: str, overwrite: bool, **settings: Any
) -> None:
    """Make a source profile from clear frames. Labels are not needed, but make a better head for the teacher.

    DATA is a folder, video or bag from your camera in clear daylight. Use the input size that you will drive with.
    """
    from tta_ros.frames.datasets import has_labels, open_samples
    from tta_ros.frames.sources import open_recording, readable

    checked = Settings.of(settings)
    if fit_head and checked.teacher == "off":
        raise SettingError("--fit-head needs a teacher")
    refuse_existing(out, overwrite)
    recording = partial(open_recording, data, topic, split, checked.bit_depth)
    recording()  # a wrong path is refused before the slow imports
    from tta_ros.calibration import calibrate, own_labels
    from tta_ros.cameras import IgnoreMask
    from tta_ros.inference.device import place_network
    from tta_ros.teacher import fitting
    from tta_ros.teacher.teacher import load_backbone, shipped_head

    network, _ = place_network(checked.model, checked)
    size, bonnet = parse_size(checked.input_size), IgnoreMask(checked.ignore_mask) if checked.ignore_mask else None

    def clear_frames() -> Iterator["np.ndarray"]:
        chosen = recording().spread(frames)
        return readable(progress(chosen.frames, chosen.length))

    shipped, backbone = shipped_head(network.classes.names), None
    if fit_head is not False and checked.teacher != "off" and (fit_head or not shipped or checked.teacher != "auto"):
        try:
            backbone = load_backbone(checked.teacher, network.source.device, network.precision)
        except ModelError as error:
            if fit_head or checked.teacher != "auto":
                raise
            logging.getLogger("tta_ros").warning("The profile gets no head for the teacher: %s", error)
    profile = calibrate(network, (bonnet.conceal(rgb)[0] if bonnet else rgb for rgb in clear_frames()), size)
    stored, extra = profile.stored(network), ""
    if backbone and (fit_head or not shipped or shipped.backbone != backbone.fingerprint):
        if has_labels(data, split):
            samples = [sample for sample in open_samples([data], split, bit_depth=checked.bit_depth) if sample.label]
            pairs, basis = _pairs(samples[:: -(-len(samples) // frames)], len(network.classes)), "the labels"
        else:
            pairs, basis = own_labels(network, clear_frames(), size), "the network's own masks"
        seen = list(fitting.examples(backbone, map(bonnet.conceal_pair, pairs) if bonnet else pairs, checked.seed))
        head = fitting.fit_head(backbone, seen, network.classes.names, checked.seed)
        stored, extra = head.added_to(stored), f", with a head for {len(head.classes)} classes fitted to {basis}"
    stored.write(out)
    click.echo(f"Wrote {out}{extra}. Pass it as --profile, or as the node's profile parameter.")


@click.command("fit-head")
@click.argument("data", type=options.PATH, nargs=-1, required=True)
@click.option("--out", type=options.FILE, required=True, help="The head to write.")
@options.overwrite
@options.flags(Settings, "device", "teacher", "seed")
def fit_head(data: tuple[Path, ...], out: Path, overwrite: bool, **settings: Any) -> None:
    """Make the teacher's shipped head, from folders with Cityscapes' train ids. For a head of your own, calibrate."""
    from tta_ros.frames.datasets import open_samples

    checked = Settings.of(settings)
    refuse_existing(out, overwrite)
    samples = [sample for root in data for sample in sorted(open_samples([root]))]
    import torch

    from tta_ros.classes import CITYSCAPES
    from tta_ros.inference.device import choose_device
    from tta_ros.inference.heap import keep_freed_memory
    from tta_ros.storage import Stored
    from tta_ros.teacher import fitting
    from tta_ros.teacher.teacher import load_backbone

    keep_freed_memory()
    backbone = load_backbone(checked.teacher, choose_device(checked.device), torch.float32)
    seen = list(fitting.examples(backbone, _pairs(samples, len(CITYSCAPES)), checked.seed))
    head = fitting.fit_head(backbone, seen, list(CITYSCAPES), checked.seed)
    head.added_to(Stored("head", backbone.fingerprint, {}, {})).write(out)
    click.echo(f"Wrote {out}, from {len(seen)} frames.")


def _pairs(samples: Sequence["Sample"], class_count: int) -> Iterator[tuple["np.ndarray", "np.ndarray"]]:
    from tta_ros.frames.datasets import read_sample, sound_pairs

    skipped: list[str] = []
    yield from (pair for _, pair in sound_pairs(samples, partial(read_sample, class_count=class_count), skipped))
    for fault in skipped:
        logging.getLogger("tta_ros").warning("Skipped a pair: %s", fault)
