"""tta-ros bag"""

import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

import click

from tta_ros.cli import options
from tta_ros.config import Settings, parse_size, split_list
from tta_ros.errors import DataError, SettingError, unknown
from tta_ros.files import refuse_existing
from tta_ros.progress import progress


@click.command()
@click.argument("data", type=options.PATH)
@click.argument("out", type=options.FOLDER)
@click.option("--conditions", default="", help="Folders in order, with commas.  [default: all]")
@click.option("--topic", default="/image", show_default=True)
@click.option("--rate", type=click.FloatRange(0.01, 1000), default=10.0, show_default=True, help="Frames a second.")
@click.option("--size", default="", help="Resize to WIDTHxHEIGHT.")
@click.option("--codec", type=click.Choice(["raw", "jpeg", "png"]), default="raw", show_default=True)
@options.split
@options.overwrite
@options.flags(Settings, "bit_depth")
def bag(
    data: Path, out: Path, conditions: str, topic: str, rate: float, size: str, codec: str, split: str, overwrite: bool,
    bit_depth: int,
) -> None:  # fmt: skip
    """Turn ACDC, or any folders of images, into a rosbag2."""
    import cv2

    from tta_ros.frames.bags import write_bag
    from tta_ros.frames.datasets import open_dataset
    from tta_ros.frames.folders import read_image
    from tta_ros.frames.sources import Frame, readable

    resize, topic = parse_size(size), f"/{topic.lstrip('/')}"
    if not re.fullmatch(r"(/[A-Za-z_]\w*)+", topic, re.ASCII):
        raise SettingError(f"'{topic}' is not a valid ROS topic name")
    Settings(bit_depth=bit_depth)
    _check_replaceable(out, overwrite)
    dataset = open_dataset(data, split)
    names = split_list(conditions) or list(dataset)
    for name in set(names) - dataset.keys():
        raise SettingError(unknown("condition", name, dataset))
    images = [sample.image for name in names for sample in dataset[name]]
    frames = readable(Frame("", None, partial(read_image, path, bit_depth)) for path in progress(images, len(images)))
    sized = (cv2.resize(rgb, resize, interpolation=cv2.INTER_AREA) if resize else rgb for rgb in frames)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as scratch:  # a failure leaves no half bag
        if not (count := write_bag(Path(scratch, out.name), sized, topic, rate, codec)):
            raise DataError("no frame could be read")
        _check_replaceable(out, overwrite)  # another command may have written it meanwhile
        shutil.rmtree(out, ignore_errors=True)
        Path(scratch, out.name).rename(out)
    skipped = f"; {len(images) - count} bad frames skipped" * (count < len(images))
    click.echo(f"Wrote {count} frames ({', '.join(names)}) to {out}{skipped}.")


def _check_replaceable(out: Path, overwrite: bool) -> None:
    refuse_existing(out, overwrite)
    if out.exists() and any(path.name != "metadata.yaml" and path.suffix != ".db3" for path in out.iterdir()):
        raise DataError(f"{out} holds more than a bag, so it is not replaced")
