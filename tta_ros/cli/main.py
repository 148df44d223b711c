"""The command group. A fault that the user can fix ends in one line and status 1."""

import io
import re
import sys
from typing import Any

import click

from tta_ros import __version__
from tta_ros.cli import bag, bench, calibrate, demo, depot, evaluate, export, names, run, state
from tta_ros.errors import TtaError

# Each library has its own class for these, or none.
_NO_MEMORY = re.compile(
    r"out of memory|can(not|'t) allocate memory|insufficient memory|bad_alloc|can't start new thread|failed to map",
    re.IGNORECASE,
)
_NO_SPACE = re.compile(r"no space left|disk is full|quota exceeded|file too large", re.IGNORECASE)


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be text
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except Exception as error:
            if (message := _explain(error)) is None:
                raise
            raise click.ClickException(message) from error


def _explain(error: Exception) -> str | None:
    """None for a fault of ours, which keeps its traceback."""
    if isinstance(error, TtaError):
        return str(error)
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return "out of memory: try a smaller --input-size or model, or in training a smaller --batch or --crop"
    if _NO_SPACE.search(str(error)):
        return f"the disk is full ({error})"
    return str(error) if isinstance(error, OSError) else None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def main() -> None:
    """Semantic segmentation that adapts to fog, night, rain and glare while it runs."""


@main.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("ros_arguments", nargs=-1, type=click.UNPROCESSED)
def node(ros_arguments: tuple[str, ...]) -> None:
    """Run the ROS 2 node.

    Example: tta-ros node --ros-args -r image:=/camera/image_raw -p method:=auto
    """
    from tta_ros.ros.main import main

    if ros_arguments and ros_arguments[0] != "--ros-args":
        raise click.UsageError("the node takes ROS arguments, as in: --ros-args -p model:=starter")
    raise SystemExit(main(ros_arguments))


for command in (
    demo.demo, run.run, evaluate.evaluate, bench.bench, bag.bag, calibrate.calibrate, calibrate.fit_head,
    names.fit_names, state.state,
    depot.train, depot.self_train, depot.add_classes, export.export,
):  # fmt: skip
    main.add_command(command)
