"""tta-ros run"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from tta_ros.cli import options
from tta_ros.config import NodeSettings, Settings
from tta_ros.files import refuse_existing, write_json
from tta_ros.progress import progress


@click.command()
@click.argument("input", type=options.PATH)
@click.option("--out", type=options.FOLDER, required=True, help="For masks/*.png, frames.csv and overlay.mp4.")
@options.topic
@options.split
@options.overwrite
@options.flags(Settings)
@options.flags(NodeSettings, "state_file")
def run(input: Path, out: Path, topic: str, split: str, overwrite: bool, state_file: str, **settings: Any) -> None:
    """Segment a folder, image, video or bag, without ROS."""
    from tta_ros.frames.sources import open_recording

    checked = Settings.of(settings)
    refuse_existing(out, overwrite)
    recording = open_recording(input, topic, split)
    from tta_ros.offline import segment_recording
    from tta_ros.segmenter import Segmenter

    segmenter = Segmenter(**settings)
    if state_file and Path(state_file).expanduser().exists():
        segmenter.load(state_file)
    try:
        done, skipped = segment_recording(segmenter, progress(recording.frames, recording.length), recording.rate, out)
    finally:
        if state_file:
            segmenter.save(state_file)
    write_json(out / "settings.json", {"input": input, **asdict(checked)})
    domains = ", ".join(segmenter.domains.values())
    click.echo(f"{done} masks in {out / 'masks'}; {skipped} bad frames skipped. Domains: {domains}.")
