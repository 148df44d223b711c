"""Flags derived from the settings, and those that several commands share."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from tta_ros.config import Checked, describe_limits

PATH = click.Path(path_type=Path)
FILE = click.Path(path_type=Path, dir_okay=False)
FOLDER = click.Path(path_type=Path, file_okay=False)
overwrite = click.option("--overwrite", is_flag=True, help="Replace an output that exists.")
topic = click.option("--topic", help="The camera in a bag that has several.")
split = click.option("--split", help="Of a published data set: train, val, train_ref and so on.  [default: train]")


def flags(kind: type[Checked], *only: str, without: tuple[str, ...] = ()) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for spec in reversed(fields(kind)):
            if spec.name in (only or [spec.name]) and spec.name not in without:
                name, limits = spec.name.replace("_", "-"), describe_limits(spec)
                command = click.option(
                    f"--{name}/--no-{name}" if isinstance(spec.default, bool) else f"--{name}",
                    default=spec.default,
                    show_default=spec.default != "",
                    help=spec.metadata["help"] + (f" ({limits})" if limits else ""),
                )(command)
        return command

    return decorate
