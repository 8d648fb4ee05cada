from pathlib import Path

import click

from oncotriage.cli import monitor_summaries, options
from oncotriage.cli.output import show


@click.command()
@click.argument("model", metavar="ID")
@monitor_summaries.by
@options.workspace
@options.as_json
def command(model: str, by: str, workspace: Path, as_json: bool) -> None:
    """Make a model the champion."""
    from oncotriage.api.promote import promote

    show(promote(model, by=by, workspace=workspace), as_json, monitor_summaries.champion_lines)
