"""Progress bars, tables and result files."""

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from tta_ros.files import write_atomically

T = TypeVar("T")


def progress(items: Iterable[T], total: int, unit: str = "frame") -> Iterable[T]:
    from tqdm import tqdm

    return tqdm(items, total=total or None, unit=unit)


def show_table(rows: Sequence[Sequence[object]]) -> None:
    """The first row is the heading."""
    from tabulate import tabulate

    alignment = ["left"] + ["right"] * (len(rows[0]) - 1)
    click.echo(tabulate(rows[1:], list(map(str, rows[0])), disable_numparse=True, colalign=alignment) + "\n")


def write_json(path: Path, content: Any) -> None:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return [plain(item) for item in value]
        return None if isinstance(value, float) and math.isnan(value) else value  # JSON has no NaN

    write_atomically(path, json.dumps(plain(content), indent=1, default=str).encode())
