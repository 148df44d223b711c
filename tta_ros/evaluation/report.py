"""Benchmark results as tables, and as one self-contained page."""

from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from tta_ros.evaluation import html
from tta_ros.evaluation.html import Table
from tta_ros.evaluation.metrics import mean
from tta_ros.evaluation.scoring import WINDOW

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Results = Mapping[str, Mapping[str, Any]]


def tables(results: Results) -> dict[str, Table]:
    def compared(heading: str, values: Mapping[str, Mapping[Any, float]]) -> Table:
        def cell(method: str, key: Any) -> str:
            value = values[method][key]
            return f"{value:.1f}" + (f" ({value - values['frozen'][key]:+.1f})" if method != "frozen" else "")

        return [[heading, *results], *([str(key), *(cell(m, key) for m in results)] for key in values["frozen"])]

    overall = [
        [method, f"{r['miou']:.1f}", f"{r['change']:+.1f}", f"{min(r['change_by_condition'].values()):+.1f}",
         f"{r['miou_mmseg']:.1f}", f"{r['purity']:.2f}", str(r["domains"]), f"{r['fps']:.1f}"]
        for method, r in results.items()
    ]  # fmt: skip
    heading = ["method", "mIoU", "change", "worst condition", "mmseg's mIoU", "purity", "domains", "fps"]
    mmseg = {m: {c: mean(v) for c, v in r["mmseg_by_condition_and_round"].items()} for m, r in results.items()}
    return {
        "Overall": [heading, *overall],
        **_teachers_part(results),
        "By condition": compared("condition", {m: r["by_condition"] for m, r in results.items()}),
        "By condition, as mmsegmentation scores": compared("condition, by mmseg's mIoU", mmseg),
        "By round": compared("round", {m: dict(enumerate(r["by_round"], 1)) for m, r in results.items()}),
        "By class": compared("class", {m: r["by_class"] for m, r in results.items()}),
    }


def _teachers_part(results: Results) -> dict[str, Table]:
    """The teacher brings knowledge that no other method has, so its part is shown apart."""
    found = {}
    for method, result in results.items():
        if parts := result["parts"]:
            rows = {
                "frozen": results["frozen"],
                "the adapted network alone": parts["network"],
                "the teacher alone": parts["teacher"],
                "the mask": result,
            }
            lines = [
                [name, *(f"{v:.1f}" for v in (r["miou"], *r["by_condition"].values()))] for name, r in rows.items()
            ]
            found[f"{method} and its teacher"] = [[method, "mIoU", *result["by_condition"]], *lines]
    return found


def page(results: Results, settings: Mapping[str, Any], pictures: Mapping[str, Mapping[str, np.ndarray]]) -> str:
    sections = {title: html.text_table(table) for title, table in tables(results).items()}
    samples = [[escape(c), *(html.picture(pictures[m][c]) for m in results)] for c in pictures["frozen"]]
    sections = {
        "Overall": sections.pop("Overall"),
        "Over time": html.plot(plots(results)),
        **sections,
        "Each condition's last frame": html.table([["condition", *map(escape, results)], *samples]),
    }
    return html.page("tta_ros benchmark", sections, settings)


def plots(results: Results) -> "Figure":
    """mIoU over time, and below it each method's domains."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4 + 2.5 * len(results)), layout="constrained")
    accuracy, *rows = figure.subplots(1 + len(results), sharex=True, squeeze=False)[:, 0]
    lines = []
    for (method, result), axes in zip(results.items(), rows, strict=True):
        timeline = result["timeline"]
        conditions, ids = np.array(timeline["conditions"]), np.array(timeline["domains"])
        edges = np.array([*range(0, len(ids), WINDOW), len(ids)])
        lines += accuracy.plot((edges[:-1] + edges[1:] - 1) / 2, result["over_time"], ".-")
        names = list(dict.fromkeys(timeline["conditions"]))
        marks = [axes.plot(np.flatnonzero(conditions == name), ids[conditions == name], "|")[0] for name in names]
        axes.set_yticks(
            list(map(int, timeline["names"])), [f"{id_}: {name}" for id_, name in timeline["names"].items()]
        )
        axes.set_title(f"domains of {method}", loc="left")
    accuracy.set_ylabel(f"mIoU of up to {WINDOW} frames")
    accuracy.legend(lines, list(results), loc="upper left", bbox_to_anchor=(1, 1))
    rows[0].legend(marks, names, title="condition", loc="upper left", bbox_to_anchor=(1, 1))
    rows[-1].set_xlabel("frame")
    return figure
