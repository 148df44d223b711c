"""tta-ros state"""

from pathlib import Path

import click

from tta_ros.cli import options
from tta_ros.config import parse_names
from tta_ros.errors import StateError
from tta_ros.tables import format_table


@click.command()
@click.argument("file", type=options.FILE)
@click.option("--rename", multiple=True, metavar="ID=NAME", help="As in '0=day, 3=tunnel'.")
@click.option("--restore", metavar="WHEN", help="Go back to 'yesterday', a date, or a state that the history lists.")
def state(file: Path, rename: tuple[str, ...], restore: str | None) -> None:
    """Show a state file's domains and history, rename domains, or go back to an earlier state."""
    from tta_ros.adaptation.auto.records import facts_in, report
    from tta_ros.domains.records import domains_in
    from tta_ros.domains.state import KIND
    from tta_ros.state_file import InUse, StateFile
    from tta_ros.storage import Stored

    kept, names = StateFile(file), parse_names(",".join(rename))
    if not (kept.path.exists() or kept.history()):
        raise StateError(f"there is no {KIND} at {file}")
    try:
        if restore:
            click.echo(f"Restored the state of {kept.restore(restore)}.")
        if names:
            kept.rename(names)
    except InUse as error:
        way = "" if restore else ", or set the node's domain_names parameter"
        raise StateError(f"{error}: stop that first{way}") from error
    finally:
        kept.unlock()
    if history := kept.history():  # first, since it is most wanted when the file is damaged
        click.echo("\n  ".join([f"Earlier states, in {kept.folder}:", *history]) + "\n")
    stored = Stored.read(kept.path, KIND)
    click.echo(f"method {stored.facts['method']}, weights {stored.model[:12]}\n")
    heads, rows = ["domain", "id", "keyframes", "spread"], []
    for domain in domains_in(stored):
        rows.append([domain.name, domain.id, domain.keyframes, f"{domain.spread:.4f}"])
        if stored.facts["method"] == "auto":
            strength, reason, vote = report(facts_in(stored, domain.id))
            rows[-1] += [f"{vote:.2f}", f"{strength:.2f}", reason]
    if rows:
        click.echo(format_table([[*heads, "vote", "strength", "why none"][: len(rows[0])], *rows]))
    else:
        click.echo("No domains yet.")
