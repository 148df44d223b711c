"""A survey of an unlabelled recording, as tables and as one self-contained page."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from tta_ros.evaluation import html
from tta_ros.evaluation.html import Table
from tta_ros.evaluation.unlabelled import Doubtful

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CAVEAT = (
    "There are no labels, so these are estimates. Agreement is the mIoU against the teacher's masks, of the frozen "
    "network (before) and of the adapted network alone (after). The teacher makes mistakes too, and the network learns "
    "from it. To be sure, label the frames that are listed."
)


def tables(summary: Mapping[str, Any]) -> dict[str, Table]:
    def cell(value: float, form: str) -> str:
        return "-" if math.isnan(value) else format(value, form)

    conditions = [
        [name, str(c["frames"]), f"{c['statuses']['ok'] / c['frames']:.0%}", f"{c['changed']:.1%}",
         cell(c["agreement_before"], ".1f"), cell(c["agreement_after"], ".1f"), cell(c["expected_error"], ".1%")]
        for name, c in summary["by_condition"].items()
    ]  # fmt: skip
    heading = ["condition", "frames", "ok", "mask changed", "agreement before", "after", "expected error"]
    domains = [
        [d["name"], f"{d['vote']:.2f}", f"{d['strength']:.2f}", d["reason"]] for d in summary["domains"].values()
    ]
    return {
        "By condition (estimates)": [heading, *conditions],
        "Domains": [["domain", "teacher's vote", "strength", "why none"], *domains],
    }


def page(summary: Mapping[str, Any], settings: Mapping[str, Any], doubtful: Sequence[Doubtful]) -> str:
    rows = [[escape(frame.name), f"{frame.doubt:.1%}", html.picture(frame.picture)] for frame in doubtful]
    sections = {
        "Is it helping?": f"<p>{escape(CAVEAT)}</p><p>Teacher: {escape(summary['teacher'])}</p>",
        **{title: html.text_table(table) for title, table in tables(summary).items()},
        "Over time": html.plot(_plots(summary["frames"])),
        "Most worth labelling": html.table([["frame", "in doubt", ""], *rows]),
    }
    return html.page("tta_ros on an unlabelled recording", sections, settings)


def _plots(frames: Sequence[Mapping[str, Any]]) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 6), layout="constrained")
    conditions, shares = figure.subplots(2, sharex=True)
    words, statuses = (np.array([frame[key] for frame in frames]) for key in ("condition", "status"))
    names, rows = np.unique(words, return_inverse=True)
    for status, colour in (("ok", "tab:green"), ("degraded", "tab:orange"), ("unusable", "tab:red")):
        conditions.plot(np.flatnonzero(statuses == status), rows[statuses == status], "|", color=colour, label=status)
    conditions.set_yticks(range(len(names)), names)
    for key, label in (("changed", "changed by adaptation"), ("expected_error", "expected error")):
        shares.plot([100 * frame[key] for frame in frames], label=label)
    shares.set(xlabel="frame", ylabel="% of the mask")
    for axes in (conditions, shares):
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure
