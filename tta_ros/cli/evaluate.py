"""tta-ros eval"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from tta_ros import __version__
from tta_ros.cli import options
from tta_ros.config import Protocol, Settings, split_list
from tta_ros.files import refuse_existing, write_atomically, write_json
from tta_ros.progress import progress
from tta_ros.tables import format_table


@click.command("eval")
@click.argument("data", type=options.PATH)
@click.option("--method", default="auto", show_default=True, help="Methods, with commas. frozen always runs.")
@click.option("--json", "json_path", type=options.FILE, help="Write results and settings here.")
@click.option("--html", type=options.FILE, help="Write the page here.  [default: beside the JSON]")
@options.split
@options.overwrite
@options.flags(Protocol)
@options.flags(Settings, without=("method", "target_rate", "compile"))
def evaluate(
    data: Path, method: str, json_path: Path | None, html: Path | None, split: str, overwrite: bool, **settings: Any
) -> None:
    """Score methods on a labelled data set, as conditions change.

    DATA is ACDC, Cityscapes or BDD100K as downloaded, or folders that each hold images/ and labels/.
    """
    from tta_ros.evaluation.protocols import plan, scorable
    from tta_ros.frames.datasets import open_dataset

    protocol = Protocol.among(settings)
    # Compiled code would take over at no fixed frame, and runs must repeat.
    methods = {
        name: Settings.among({**settings, "method": name, "compile": "off"}) for name in ["frozen", *split_list(method)]
    }
    html = html or (json_path and json_path.with_name(json_path.name.removesuffix(".json") + ".html"))
    for path in filter(None, (json_path, html)):
        refuse_existing(path, overwrite)
        path.parent.mkdir(parents=True, exist_ok=True)
    dataset = open_dataset(data, split, settings["bit_depth"])
    plan(dataset, protocol, settings["seed"])  # a mistake is named before any model loads
    import torch

    from tta_ros.evaluation import report, scoring
    from tta_ros.segmenter import Segmenter

    scores = {name: scoring.Score(Segmenter(**asdict(each)), protocol.min_share) for name, each in methods.items()}
    dataset, skipped = scorable(dataset, protocol, len(scores["frozen"].segmenter.classes))
    played = plan(dataset, protocol, settings["seed"])
    results = scoring.evaluate(scores, progress(played, len(played)), settings["seed"])
    for table in report.tables(results).values():
        click.echo(format_table(table))
    for line in skipped:
        click.echo(f"Not scored: {line}", err=True)
    used = {"data": str(data), "split": split, "method": method, **settings}
    used |= {"frames": len(played), "not_scored": skipped, "tta_ros": __version__, "torch": torch.__version__}
    if json_path:
        write_json(json_path, {"settings": used, "results": results})
    if html:
        pictures = {name: score.pictures for name, score in scores.items()}
        write_atomically(html, report.page(results, used, pictures).encode(errors="replace"))
