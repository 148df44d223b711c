"""Tables as plain text."""

from collections.abc import Sequence


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """The first row is the heading."""
    from tabulate import tabulate

    alignment = ["left"] + ["right"] * (len(rows[0]) - 1)
    return tabulate(rows[1:], list(map(str, rows[0])), disable_numparse=True, colalign=alignment) + "\n"
