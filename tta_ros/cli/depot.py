"""tta-ros train, self-train and add-classes"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tta_ros.cli import options
from tta_ros.config import NEW_MODELS, SelfTraining, Settings, Training, parse_classes
from tta_ros.errors import SettingError
from tta_ros.files import claim

if TYPE_CHECKING:
    from tta_ros.training.run import TrainingRun

EXISTING = click.Path(exists=True, path_type=Path)
Paths = tuple[Path, ...]


def shared_options(command: Any) -> Any:
    for option in reversed([
        click.option("--out", type=options.FOLDER, required=True, help="For the model, its profile and the report."),
        click.option("--validate", type=EXISTING, multiple=True, help="Fully labelled data, for the report alone."),
        options.flags(Settings, "model", "device", "input_size", "precision", "bit_depth"),
        options.flags(Training),
        options.topic,
        options.split,
        options.overwrite,
    ]):  # fmt: skip
        command = option(command)
    return command


@contextmanager
def training_run() -> Iterator["TrainingRun"]:
    context = click.get_current_context()
    given = dict(context.params)
    settings, training = Settings.among(given), Training.among(given)
    from tta_ros.training.distributed import join_processes
    from tta_ros.training.run import TrainingRun

    out, overwrite = given.pop("out"), given.pop("overwrite")
    job = {key: value for key, value in given.items() if key not in ("device", "precision", "validate")}
    with join_processes(settings.device) as world, claim(out) if world.leads else nullcontext():
        world.barrier()  # nobody writes into a folder that is another run's
        yield TrainingRun(out, settings, training, world, {"command": context.command.name, **job}, overwrite)
        if world.leads:
            click.echo(f"Wrote {out}. Pass it as --model, or as the node's model parameter.")


@click.command()
@click.argument("data", type=EXISTING, nargs=-1, required=True)
@click.option("--teacher", help="Also learn this model's predictions. With it, DATA needs no labels.")
@click.option("--classes", help="The labels' classes in order, with commas.  [default: the model's]")
@click.option(
    "--new",
    type=click.Choice(NEW_MODELS),
    metavar="NAME",
    help="Instead of --model: segformer-b0 to -b5, or deeplabv3plus-r18, -r34, -r50 or -r101.",
)
@click.option("--encoder", help="ImageNet weights for --new, such as timm/resnet18.a1_in1k or nvidia/mit-b0.")
@shared_options
def train(
    data: Paths, validate: Paths, teacher: str, classes: str | None, new: str, encoder: str, model: str, **_: Any
) -> None:
    """Train or fine-tune a model on labels, or from a teacher.

    DATA is a published data set, or folders that hold images/ and labels/. With --teacher, also videos and bags.
    """
    if (encoder and not new) or (new and model != Settings.model):
        raise SettingError("start from either --model, or --new with an optional --encoder")
    names = () if classes is None else parse_classes(classes)
    with training_run() as run:
        from tta_ros.training import jobs

        click.echo(jobs.train(run, data, validate, new=new, encoder=encoder, names=names, teacher=teacher), nl=False)


@click.command("self-train")
@click.argument("data", type=EXISTING, nargs=-1, required=True)
@click.option("--source", type=EXISTING, multiple=True, help="Labelled data, such as the model was trained on.")
@options.flags(SelfTraining)
@options.flags(Settings, "teacher", "teacher_size")
@click.option("--profile", default="", help="One with a head for the teacher, if the model has classes of its own.")
@shared_options
def self_train(data: Paths, validate: Paths, source: Paths, **given: Any) -> None:
    """Adapt a model to recorded drives, without their labels: from the teacher, and by HCRPL.

    DATA is folders, videos or bags.
    """
    settings = SelfTraining.among(given)
    with training_run() as run:
        from tta_ros.training import jobs

        click.echo(jobs.self_train(run, data, validate, source=source, settings=settings), nl=False)


@click.command("add-classes", context_settings={"default_map": {"steps": 600, "learning_rate": 2e-4}})
@click.option("--classes", required=True, help="The new classes, with commas. Their ids follow the model's last.")
@click.option("--labelled", type=EXISTING, multiple=True, required=True, help="A folder with images/ and labels/.")
@click.option("--unlabelled", type=EXISTING, multiple=True, help="A folder, video or bag.")
@click.option("--old-teacher/--no-old-teacher", default=True, help="Without it, the old classes drift.")
@shared_options
def add_classes(classes: str, labelled: Paths, unlabelled: Paths, validate: Paths, old_teacher: bool, **_: Any) -> None:
    """Teach a model new classes from a few labels (DualTeacher).

    The labels mark only the new classes; any other value means "not a new class". The result keeps a few of the
    labelled frames, so that a later phase can tell these classes from its own.
    """
    names = parse_classes(classes)
    with training_run() as run:
        from tta_ros.training import jobs

        click.echo(
            jobs.add_classes(run, labelled, unlabelled, validate, names=names, old_teacher=old_teacher), nl=False
        )
