"""Benchmark results as tables, and as one self-contained page."""

import base64
import io
import json
from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from tta_ros.evaluation.metrics import mean
from tta_ros.evaluation.scoring import WINDOW
from tta_ros.frames.folders import encode

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Results = Mapping[str, Mapping[str, Any]]
Table = list[list[str]]  # the first row is the heading
_STYLE = """body{font:15px system-ui,sans-serif;margin:2em auto;max-width:72em;padding:0 1em}img{max-width:100%}
table{border-collapse:collapse}td,th{padding:.2em .8em;text-align:right;border-bottom:1px solid #ddd}
td:first-child,th:first-child{text-align:left}"""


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
        "By condition": compared("condition", {m: r["by_condition"] for m, r in results.items()}),
        "By condition, as mmsegmentation scores": compared("condition, by mmseg's mIoU", mmseg),
        "By round": compared("round", {m: dict(enumerate(r["by_round"], 1)) for m, r in results.items()}),
        "By class": compared("class", {m: r["by_class"] for m, r in results.items()}),
    }


def page(results: Results, settings: Mapping[str, Any], pictures: Mapping[str, Mapping[str, np.ndarray]]) -> str:
    sections = {title: _table([[escape(cell) for cell in row] for row in t]) for title, t in tables(results).items()}
    samples = [
        [escape(c), *(_image(encode(pictures[m][c], ".jpg"), "jpeg") for m in results)] for c in pictures["frozen"]
    ]
    sections = {
        "Overall": sections.pop("Overall"),
        "Over time": _image(_png(plots(results)), "png"),
        **sections,
        "Each condition's last frame": _table([["condition", *results], *samples]),
        "Settings": f"<pre>{escape(json.dumps(settings, indent=2, ensure_ascii=False))}</pre>",
    }
    body = "".join(f"<h2>{title}</h2>{content}\n" for title, content in sections.items())
    title = "tta_ros benchmark"
    return f'<!doctype html><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>{body}'


def _table(rows: Table) -> str:
    tags = ["th"] + ["td"] * (len(rows) - 1)
    lines = ("".join(f"<{tag}>{cell}</{tag}>" for cell in row) for tag, row in zip(tags, rows, strict=True))
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _image(content: bytes, kind: str) -> str:
    return f'<img alt="" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'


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


def _png(figure: "Figure") -> bytes:
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        text.set_parse_math(False)  # users name conditions, methods and domains
    figure.savefig(png := io.BytesIO(), format="png")
    return png.getvalue()
