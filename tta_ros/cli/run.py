"""tta-ros run"""

import hashlib
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from tta_ros import __version__
from tta_ros.cli import options
from tta_ros.config import NodeSettings, Settings
from tta_ros.errors import SettingError
from tta_ros.files import write_json
from tta_ros.progress import progress


@click.command()
@click.argument("input", type=options.PATH)
@click.option("--out", type=options.FOLDER, required=True, help="For masks/*.png, frames.csv and overlay.mp4.")
@options.topic
@options.split
@options.overwrite
@options.flags(Settings)
@options.flags(NodeSettings, "state_file", "history_days", "adapt")
@click.option("--read-only", is_flag=True, help="Start from --state-file and never write it, so that replays repeat.")
def run(
    input: Path, out: Path, topic: str, split: str, overwrite: bool, state_file: str, adapt: bool, read_only: bool,
    history_days: int, **settings: Any,
) -> None:  # fmt: skip
    """Segment a folder, image, video or bag, without ROS."""
    from tta_ros.frames.sources import open_recording
    from tta_ros.run_folder import MASKS, SETTINGS, run_folder

    checked = Settings.of(settings)
    if read_only and not _checksum(state_file):
        raise SettingError("--read-only needs a --state-file that exists")
    recording = open_recording(input, topic, split, checked.bit_depth)
    from tta_ros.state_file import StateFile

    kept, writes = StateFile(state_file, history_days) if state_file else None, adapt and not read_only
    with kept if kept and writes else nullcontext(), run_folder(out, overwrite, recording.names) as folder:
        from tta_ros.offline import segment_recording
        from tta_ros.segmenter import Segmenter

        segmenter = Segmenter(**settings)
        segmenter.adapt = adapt
        checksum = _checksum(state_file)
        if kept:
            kept.load(segmenter)
        frames = progress(recording.frames, recording.length)
        try:
            done, skipped = segment_recording(segmenter, frames, recording.rate, folder)
        finally:
            if kept and writes:
                kept.write(segmenter.snapshot())
        state = {"state_file": state_file, "state_sha256": checksum, "adapt": adapt, "read_only": read_only}
        used = {"input": input, "topic": topic, "split": split, **asdict(checked), **state}
        write_json(folder / SETTINGS, {**used, "losses": recording.losses, "tta_ros": __version__})
    domains = ", ".join(segmenter.domains.values())
    click.echo(f"{done} masks in {out / MASKS}; {skipped} bad frames skipped. Domains: {domains}.")
    for loss in recording.losses:
        click.echo(f"Not read: {loss}")


def _checksum(state_file: str) -> str | None:
    path = Path(state_file).expanduser()
    return hashlib.sha256(path.read_bytes()).hexdigest() if state_file and path.is_file() else None
