"""Progress bars."""

import os
from collections.abc import Iterable
from typing import Any


def progress(items: Iterable[Any] | None, total: int, unit: str = "frame", title: str = "", done: int = 0) -> Any:
    """Under torchrun, only the first process shows its own."""
    from tqdm import tqdm

    return tqdm(items, title, total or None, unit=unit, initial=done, disable=os.environ.get("RANK", "0") != "0")
