"""tta-ros eval"""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from tta_ros import __version__
from tta_ros.cli import options
from tta_ros.config import Protocol, Settings, split_list
from tta_ros.errors import DataError
from tta_ros.files import refuse_existing, write_atomically, write_json
from tta_ros.progress import progress
from tta_ros.tables import format_table


@click.command("eval")
@click.argument("data", type=options.PATH)
@click.option("--method", default="auto", show_default=True, help="Methods, with commas. frozen always runs.")
@click.option("--json", "json_path", type=options.FILE, help="Write results and settings here.")
@click.option("--html", type=options.FILE, help="Write the page here.  [default: beside the JSON]")
@options.topic
@options.split
@options.overwrite
@options.flags(Protocol)
@options.flags(Settings, without=("method", "target_rate", "compile"))
def evaluate(
    data: Path, method: str, json_path: Path | None, html: Path | None, topic: str, split: str, overwrite: bool,
    **settings: Any,
) -> None:  # fmt: skip
    """Score methods on a labelled data set as conditions change, or see whether adapting helps on a recording.

    DATA is ACDC, Cityscapes or BDD100K as downloaded, or folders that each hold images/ and labels/. Or it is a bag,
    video or folder without labels.
    """
    from tta_ros.frames.datasets import has_labels

    # Compiled code would take over at no fixed frame, and runs must repeat.
    methods = {
        name: Settings.among({**settings, "method": name, "compile": "off"}) for name in ["frozen", *split_list(method)]
    }
    html = html or (json_path and json_path.with_name(json_path.name.removesuffix(".json") + ".html"))
    for path in filter(None, (json_path, html)):
        refuse_existing(path, overwrite)
        path.parent.mkdir(parents=True, exist_ok=True)
    used = {"data": str(data), "topic": topic, "split": split, "method": method, **settings, "tta_ros": __version__}
    results, page = (_score if has_labels(data, split) else _survey)(data, methods, used)
    if json_path:
        write_json(json_path, {"settings": used, "results": results})
    if html:
        write_atomically(html, page().encode(errors="replace"))


def _score(data: Path, methods: dict[str, Settings], used: dict[str, Any]) -> tuple[Any, Callable[[], str]]:
    from tta_ros.evaluation.protocols import plan, scorable
    from tta_ros.frames.datasets import open_dataset

    protocol, dataset = Protocol.among(used), open_dataset(data, used["split"], used["bit_depth"])
    plan(dataset, protocol, used["seed"])  # a mistake is named before any model loads
    import torch

    from tta_ros.evaluation import report, scoring
    from tta_ros.segmenter import Segmenter

    scores = {name: scoring.Score(Segmenter(**asdict(each)), protocol.min_share) for name, each in methods.items()}
    dataset, skipped = scorable(dataset, protocol, len(scores["frozen"].segmenter.classes))
    played = plan(dataset, protocol, used["seed"])
    results = scoring.evaluate(scores, progress(played, len(played)), used["seed"])
    _show(report.tables(results), skipped)
    used |= {"frames": len(played), "not_scored": skipped, "torch": torch.__version__}
    return results, partial(report.page, results, used, {name: score.pictures for name, score in scores.items()})


def _survey(data: Path, methods: dict[str, Settings], used: dict[str, Any]) -> tuple[Any, Callable[[], str]]:
    from tta_ros.frames.sources import open_recording

    recording = open_recording(data, used["topic"], used["split"], used["bit_depth"])
    if len(methods) > 2 or Protocol.among(used) != Protocol():
        raise DataError(f"{data} has no labels, so it is played once, in order, to one method: give no more than that")
    click.echo(f"{data} has no labels, so these are estimates.", err=True)
    from tta_ros.evaluation import unlabelled_report
    from tta_ros.evaluation.unlabelled import Survey
    from tta_ros.segmenter import Segmenter

    survey = Survey(Segmenter(**asdict([*methods.values()][-1])), Segmenter(**asdict(methods["frozen"])))
    survey.play(progress(recording.frames, recording.length))
    summary, skipped = survey.summary(), [*survey.skipped, *recording.losses]
    _show(unlabelled_report.tables(summary), skipped)
    click.echo(f"Most worth labelling: {', '.join(summary['worth_labelling'])}")
    used |= {"frames": len(survey.frames), "not_scored": skipped}
    return summary, partial(unlabelled_report.page, summary, used, survey.doubtful)


def _show(tables: dict[str, list[list[str]]], skipped: list[str]) -> None:
    for table in tables.values():
        click.echo(format_table(table))
    for line in skipped:
        click.echo(f"Not scored: {line}", err=True)
