"""The parts of a self-contained page."""

import base64
import io
import json
from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from tta_ros.frames.folders import encode

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Table = list[list[str]]  # the first row is the heading
_STYLE = """body{font:15px system-ui,sans-serif;margin:2em auto;max-width:72em;padding:0 1em}img{max-width:100%}
table{border-collapse:collapse}td,th{padding:.2em .8em;text-align:right;border-bottom:1px solid #ddd}
td:first-child,th:first-child{text-align:left}"""


def page(title: str, sections: Mapping[str, str], settings: Mapping[str, Any]) -> str:
    listed = {"Settings": f"<pre>{escape(json.dumps(settings, indent=2, ensure_ascii=False))}</pre>"}
    body = "".join(f"<h2>{escape(heading)}</h2>{content}\n" for heading, content in {**sections, **listed}.items())
    return f'<!doctype html><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>{body}'


def table(rows: Table) -> str:
    """Of cells that are HTML already."""
    tags = ["th"] + ["td"] * (len(rows) - 1)
    lines = ("".join(f"<{tag}>{cell}</{tag}>" for cell in row) for tag, row in zip(tags, rows, strict=True))
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def text_table(rows: Table) -> str:
    return table([[escape(cell) for cell in row] for row in rows])


def picture(rgb: np.ndarray) -> str:
    return _image(encode(rgb, ".jpg"), "jpeg")


def plot(figure: "Figure") -> str:
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        text.set_parse_math(False)  # users name conditions, methods and domains
    figure.savefig(png := io.BytesIO(), format="png")
    return _image(png.getvalue(), "png")


def _image(content: bytes, kind: str) -> str:
    return f'<img alt="" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'
