"""tta-ros calibrate"""

from pathlib import Path
from typing import Any

import click

from tta_ros.cli import options
from tta_ros.config import Settings, parse_size
from tta_ros.files import refuse_existing
from tta_ros.progress import progress


@click.command()
@click.argument("data", type=options.PATH)
@click.option("--out", type=options.FILE, required=True, help="The profile to write.")
@click.option("--frames", type=click.IntRange(1), default=200, show_default=True, help="At most, evenly spread.")
@options.topic
@options.split
@options.overwrite
@options.flags(Settings, "model", "device", "input_size", "precision")
def calibrate(data: Path, out: Path, frames: int, topic: str, split: str, overwrite: bool, **settings: Any) -> None:
    """Make a source profile from clear frames, without labels.

    DATA is a folder, video or bag from your camera in clear daylight. Use the input size that you will drive with.
    """
    from tta_ros.frames.sources import open_recording, readable

    checked = Settings.of(settings)
    refuse_existing(out, overwrite)
    recording = open_recording(data, topic, split).spread(frames)
    from tta_ros.calibration import calibrate
    from tta_ros.methods.setup import place_network

    network, _ = place_network(checked.model, checked)
    calibrate(network, readable(progress(recording.frames, recording.length)), parse_size(checked.input_size)).save(
        out, network
    )
    click.echo(f"Wrote {out}. Pass it as --profile, or as the node's profile parameter.")
