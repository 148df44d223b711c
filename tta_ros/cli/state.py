"""tta-ros state"""

from pathlib import Path

import click

from tta_ros.cli import options
from tta_ros.config import parse_names
from tta_ros.tables import format_table


@click.command()
@click.argument("file", type=options.FILE)
@click.option("--rename", multiple=True, metavar="ID=NAME", help="As in '0=day, 3=tunnel'. Stop the node first.")
def state(file: Path, rename: tuple[str, ...]) -> None:
    """Show a state file's domains, and rename them."""
    from tta_ros.domains.state import KIND, domains_in, rename_in_file
    from tta_ros.storage import Stored

    if rename:
        rename_in_file(file, parse_names(",".join(rename)))
    stored = Stored.read(file, KIND)
    click.echo(f"method {stored.facts['method']}, weights {stored.model[:12]}\n")
    rows = [[domain.name, domain.id, domain.keyframes, f"{domain.spread:.4f}"] for domain in domains_in(stored)]
    if rows:
        click.echo(format_table([["domain", "id", "keyframes", "spread"], *rows]))
    else:
        click.echo("No domains yet.")
