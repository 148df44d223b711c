"""tta-ros export"""

from pathlib import Path
from typing import Any

import click

from tta_ros.cli import options
from tta_ros.config import Settings, parse_size
from tta_ros.errors import SettingError
from tta_ros.files import refuse_existing


@click.command()
@click.option("--out", type=options.FILE, required=True, help="The .onnx file to write.")
@click.option("--state-file", type=options.FILE, help="What the node learned. Without it, the frozen model is written.")
@click.option("--domain", help="An id or a name, as `tta-ros state` lists them.")
@options.overwrite
@options.flags(Settings, "model", "input_size", "profile")
def export(out: Path, state_file: Path | None, domain: str | None, overwrite: bool, **given: Any) -> None:
    """Write the model, adapted to one domain, as ONNX.

    Give the model, input size and profile that the state file was learned with.
    """
    settings = Settings.of(given)
    refuse_existing(out, overwrite)
    if domain and not state_file:
        raise SettingError("--domain needs the --state-file that holds it")
    from tta_ros.export import export_onnx, open_domain, require_onnx

    require_onnx()
    adapter, chosen = open_domain(settings, state_file, domain)
    card = adapter.network.card
    size = card.fit(card.input_size, parse_size(settings.input_size))
    error = export_onnx(adapter, chosen, size, out)
    figures = f", strength {adapter.report(chosen).strength:.2f}" if state_file else ""
    click.echo(
        f"Wrote {out} for {size[0]}x{size[1]}{figures}. onnxruntime's logits are within {error:.0e} of PyTorch's."
    )
